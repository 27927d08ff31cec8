"""What the catalog and an export hold of a model, a network or an index."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args, get_origin, get_type_hints

from solid_pg.engine.attributes import kinds
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.db.quoting import dumps
from solid_pg.engine.db.relation import Relation
from solid_pg.errors import NOT_READY, SolidError

FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A part's options and findings, which are stored as JSON. Each kind of part has a subclass."""

    kind: ClassVar[str]
    lack: ClassVar[str]
    """What a table is said to lack without such a part."""
    procedure: ClassVar[str]
    """What makes one."""

    sample_rows: int
    seed: int
    rows_used: int
    table_rows: int
    """An estimate."""

    def to_json(self) -> str:
        return dumps(asdict(self))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Raises TypeError if a field is absent or has the wrong type."""
        hints = get_type_hints(cls)
        given = {f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        for name, value in given.items():
            if not _conforms(value, hints[name]):
                raise TypeError(f"{name} has the wrong type")
        return cls(**given)

    @classmethod
    def absent(cls, relation: Relation, name: str = "") -> SolidError:
        named = f' named "{name}"' if name else ""
        return SolidError(
            f"{relation.label} has no {cls.lack}{named}", f"Run {relation.call(cls.procedure)}.", NOT_READY
        )


def _conforms(value: object, hint: Any) -> bool:
    origin = get_origin(hint)
    if origin is UnionType:
        return any(_conforms(value, option) for option in get_args(hint))
    if origin is list:
        return isinstance(value, list) and all(_conforms(item, get_args(hint)[0]) for item in value)
    return hint is Any or isinstance(value, int | float if hint is float else origin or hint or NoneType)


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Part(Generic[S]):
    name: str
    prefix: str
    """Starts the name of each object generated for this part."""
    columns: list[str]
    """The attributes' columns, then for an index the key's. Nothing else in the catalog names a column."""
    descriptions: list[dict[str, Any]]
    settings: S
    payload: bytes = field(default=b"", repr=False)

    def attributes(self, relation: Relation) -> list[Attribute]:
        return attributes_of(relation, self.columns, self.descriptions)


def attributes_of(relation: Relation, columns: Sequence[str], described: Sequence[dict[str, Any]]) -> list[Attribute]:
    return [kinds.attribute(relation.column(name), **fields) for name, fields in zip(columns, described, strict=False)]


def descriptions(attributes: Sequence[Attribute]) -> list[dict[str, Any]]:
    return [{f.name: getattr(a, f.name) for f in fields(a) if f.name != "column"} for a in attributes]


def check_format(found: object) -> None:
    if found != FORMAT:
        older = isinstance(found, int) and found < FORMAT
        raise SolidError(
            f"the model has format {found}, but this solid_pg reads format {FORMAT}",
            "Run CALL solid_maintain() to convert it."
            if older
            else "Install the solid_pg that wrote it, or a later one, and run ALTER EXTENSION solid_pg UPDATE.",
            NOT_READY,
        )
