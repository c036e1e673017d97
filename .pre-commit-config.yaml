# The hooks run the tools that `.ci/run` installs into .venv, so both use the same versions.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: unsupported
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: unsupported
        types_or: [python, pyi, jupyter]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: unsupported
        files: ^owtjax/
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: unsupported
        files: ^owtjax/
        pass_filenames: false
