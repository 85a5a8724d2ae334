turns:
  - calls:
      - tool: verdict
        arguments: {verdict: pass, summary: Accents are mapped to their letters and the tests pass.}
