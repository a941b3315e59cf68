name: Prepare
description: Installs Rust, micromamba, and one major of PostgreSQL from PGDG.

inputs:
  major:
    description: The major version of PostgreSQL
    required: true

runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v2
    - shell: bash
      env:
        MAJOR: ${{ inputs.major }}
      run: |
        rustup toolchain install 1.95 --profile default
        rustup default 1.95
        sudo apt-get update -qq
        sudo apt-get install -y -qq postgresql-common
        sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
        sudo apt-get install -y -qq "postgresql-$MAJOR" "postgresql-server-dev-$MAJOR"
        echo "PG_CONFIG=/usr/lib/postgresql/$MAJOR/bin/pg_config" >>"$GITHUB_ENV"
