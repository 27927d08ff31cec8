"""Expressions and searches for Django. Migration operations are in `solid_pg.orm.django.operations`.

A query is a model instance, a primary key (a tuple if composite) or a dict of values by field.
"""

from solid_pg.orm.django.expressions import Distance, Embedding, Estimate, Imputed
from solid_pg.orm.django.search import Neighbour, nearest, within

__all__ = ["Distance", "Embedding", "Estimate", "Imputed", "Neighbour", "nearest", "within"]
