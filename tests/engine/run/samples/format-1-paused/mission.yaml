goal: Make five files.
repo: project
checks: [test -f README]
roles:
  worker: {backend: command, command: 'echo made > ${ENGINE_ITEM:-$ENGINE_TASK}'}
  validator:
    backend: command
    command: |
      echo '{"verdict": "pass", "summary": "Read it."}'
tasks:
  - {id: fan, for_each: [x, y]}
  - {id: held, needs: fan, lock: shared, approve: true, checks: [test -f held]}
  - {id: locked, needs: fan, lock: shared}
  - {id: last, needs: held}
