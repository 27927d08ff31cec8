"""python -m solid_pg is the solid-pg command."""

from solid_pg.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
