goal: Make two files.
repo: project
checks: [test -f README]
roles:
  worker: {backend: command, command: echo $ENGINE_ATTEMPT > $ENGINE_TASK}
  validator:
    backend: command
    command: |
      if [ "$ENGINE_TASK $ENGINE_ATTEMPT" = "first 1" ]; then verdict=fail; else verdict=pass; fi
      echo "{\"verdict\": \"$verdict\", \"summary\": \"Read it.\"}"
tasks:
  - {id: first, checks: [test -f first]}
  - {id: second, needs: first, approve: true}
