paths:
  .github/workflows/wheels.yml:
    ignore:
      # GitHub has had this key since May 2026, and actionlint 1.7.12 doesn't know it.
      - 'unexpected key "queue" for "concurrency" section'
