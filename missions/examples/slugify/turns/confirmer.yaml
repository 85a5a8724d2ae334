attempts:
  - - calls:
        - &probe
          tool: run
          arguments: {command: "python3 -c 'from slug import *; print(slugify(\"Señor Müller\"))'"}
    - calls:
        - tool: verdict
          arguments:
            verdict: fail
            summary: Only eight French accents are handled.
            findings:
              - severity: blocker
                file: slug.py
                line: 6
                message: '"Señor Müller" gives "seor-mller". Decompose with unicodedata.'
  - - calls: [*probe]
    - calls:
        - tool: verdict
          arguments: {verdict: pass, summary: '"Señor Müller" now gives "senor-muller".'}
