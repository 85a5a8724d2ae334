# It reads the diff and runs nothing, so the first fix gets past it.
attempts:
  - - calls:
        - tool: verdict
          arguments:
            verdict: pass
            summary: Accents are mapped to their letters.
            criteria: [{id: c1, met: true, evidence: A table maps them.}]
  - - calls:
        - tool: verdict
          arguments:
            verdict: pass
            summary: Accents are split from their letters.
            criteria: [{id: c1, met: true, evidence: NFKD needs no table.}]
