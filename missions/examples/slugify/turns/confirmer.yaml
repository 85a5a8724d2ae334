# It tries an input of its own. The engine runs its `repro`, on this attempt and on the next.
attempts:
  - - calls:
        - &probe
          tool: run
          arguments: {command: "python3 -c 'from slug import *; print(slugify(\"Señor\"))'"}
    - calls:
        - tool: verdict
          arguments:
            verdict: fail
            summary: Only eight French accents are handled.
            criteria: [{id: c1, met: false, evidence: '"Señor" gives "seor".'}]
            findings:
              - severity: blocker
                file: slug.py
                line: 6
                message: ñ is dropped. Decompose with unicodedata.
                repro: python3 -c 'import slug; assert slug.slugify("ñ") == "n"'
  - - calls: [*probe]
    - calls:
        - tool: verdict
          arguments:
            verdict: pass
            summary: I could not break it.
            criteria: [{id: c1, met: true, evidence: '"Señor" gives "senor".'}]
