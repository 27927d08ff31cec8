"""Feature vectors from images, by the nine extractors of the SOLID paper. Needs the extra `images`."""

from solid_pg.errors import UNSUPPORTED, SolidError

try:
    from solid_pg.features.extractors import EXTRACTORS, extract
except ModuleNotFoundError as error:
    raise SolidError(
        f'image features need the module "{error.name}"', "Run pip install 'solid-pg[images]'.", UNSUPPORTED
    ) from error

__all__ = ["EXTRACTORS", "extract"]
