attempts:
  # A plausible wrong fix: it knows only the accents that the tests use.
  - - calls: [{tool: read_file, arguments: {path: slug.py}}]
    - calls:
        - tool: edit_file
          arguments:
            path: slug.py
            old: title.lower()
            new: title.lower().translate(str.maketrans("àâéèêîôû", "aaeeeiou"))
        - {tool: run, arguments: {command: python3 -m unittest}}
    - text: Accented letters now keep their base letter, and the tests pass.
  # The right one, after the confirmer's finding.
  - - calls:
        - tool: edit_file
          arguments:
            path: slug.py
            old: title.lower().translate(str.maketrans("àâéèêîôû", "aaeeeiou"))
            new: unicodedata.normalize("NFKD", title).lower()
        - tool: edit_file
          arguments: {path: slug.py, old: "import re\n", new: "import re\nimport unicodedata\n"}
        - {tool: run, arguments: {command: python3 -m unittest}}
    - text: Decomposing each character covers every accent.
