# Add to .gitlab-ci.yml, and fill in HOST, OWNER and COMMIT. The manifest must store its certificates under
# certificates/. If you commit them instead, drop the cache, and put --check-only in place of --timeout.
gate:
  image: python:3.12
  variables:
    NNPROOF: git+https://HOST/OWNER/nnproof.git@COMMIT
  cache:
    # Not keyed on the models: a stale proof is where the next search starts. A cached one is always checked again.
    key: nnproof-1-$CI_COMMIT_REF_SLUG
    fallback_keys:
      - nnproof-1-$CI_DEFAULT_BRANCH
    paths:
      - certificates/
    when: always
  script:
    - pip install --quiet "$NNPROOF"
    - >-
      nnproof gate gate.toml --timeout 600
      --junit gate-reports/junit.xml --evidence gate-reports/evidence.json --bundle gate-reports/bundle
  artifacts:
    when: always
    paths:
      - gate-reports/
    reports:
      junit: gate-reports/junit.xml
