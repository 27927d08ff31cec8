"""Helpers for SQLAlchemy, Alembic and Django. Each needs only its own framework."""
