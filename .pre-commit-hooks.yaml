# Needs reach across files, so both hooks check the whole dags folder whenever a file that it may read changes.
- id: aftershock-check
  name: aftershock check
  description: Check Aftershock pipeline files, in an environment that pre-commit builds.
  language: python
  entry: aftershock check
  files: (?i)\.(ya?ml|sql|csv|py)$
  pass_filenames: false

- id: aftershock-check-installed
  name: aftershock check
  description: Check Aftershock pipeline files with the `aftershock` that is on the PATH.
  language: system
  entry: aftershock check
  files: (?i)\.(ya?ml|sql|csv|py)$
  pass_filenames: false
