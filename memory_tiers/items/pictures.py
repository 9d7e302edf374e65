"""The owner of what is kept about pictures: how far those in messages have been read, and the
pictures that documents' chunks were read from."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, delete, update
from sqlmodel import col, select

from pagefault.foundation.database import Database
from pagefault.foundation.messages import Image
from pagefault.foundation.tables.memory import ItemRow, PictureReadingRow, PictureRow
from pagefault.memory_tiers.items.blobs import Blobs, read_image
from pagefault.memory_tiers.items.item import PICTURE, id_range, in_scopes, scope_of
from pagefault.memory_tiers.items.log import ItemLog

_READING = col(PictureReadingRow.id)


def images_of(row: Any) -> list[Image]:
    return [part for part in row.parts or () if isinstance(part, Image)]


def note_unread(db: Database, message: ItemRow, tries: int) -> None:
    """In the transaction that stores it. `tries` is how often a model may be asked unbidden."""
    with db.write():
        for digest in dict.fromkeys(image.digest for image in images_of(message)):
            db.insert(PictureReadingRow(id=message.id, digest=digest, tries_left=tries))


@dataclass(eq=False, repr=False)
class Pictures:
    _log: ItemLog
    _blobs: Blobs
    _recall: int

    def filled(self, images: Iterable[Image]) -> tuple[Image, ...]:
        """Each with its bytes."""
        return tuple(i if i.data else replace(i, data=self._blobs.get(i.digest)) for i in images)

    # In documents

    def behind(self, chunk: int) -> PictureRow | None:
        """The picture that a chunk was read from."""
        id = col(PictureRow.id)
        nearest = select(id).where(id.between(id_range(scope_of(chunk))[0], chunk))
        first = nearest.order_by(id.desc()).limit(1).correlate(None).scalar_subquery()
        covering = select(PictureRow).where(id == first, id + PictureRow.chunks > chunk)
        with self._log.db.read() as session:
            return session.exec(covering).first()

    def beginning_at(self, chunks: Iterable[int]) -> set[int]:
        """Those of the chunks that are the first of a picture."""
        with self._log.db.read() as session:
            return set(session.exec(select(PictureRow.id).where(col(PictureRow.id).in_([*chunks]))))

    def shown_with(self, chunk: int) -> tuple[Image, ...]:
        return (read_image(row.data),) if (row := self.behind(chunk)) else ()

    # In messages

    def waiting(self, with_ocr: bool) -> list[PictureReadingRow]:
        """Those that background work has something to do for, newest first."""
        wanted: ColumnElement[bool] = col(PictureReadingRow.tries_left) > 0
        unread = ~col(PictureReadingRow.recognized)
        return self._stored_readings(wanted | unread if with_ocr else wanted)

    def readings(self) -> list[PictureReadingRow]:
        """One for each picture, newest first. Those that an upgrade or an import has brought have
        no row yet, so this looks through every message."""
        holding = select(ItemRow.id, ItemRow.parts).where(
            in_scopes(self._recall),
            ItemRow.role == "user",
            cast(col(ItemRow.parts), Text).like('%"image"%'),
        )
        known = {(row.id, row.digest): row for row in self._stored_readings()}
        with self._log.db.read() as session:
            messages = session.connection().execute(holding.order_by(col(ItemRow.id).desc()))
            keys = [(row.id, image.digest) for row in messages for image in images_of(row)]
        return [
            known.get(k) or PictureReadingRow(id=k[0], digest=k[1]) for k in dict.fromkeys(keys)
        ]

    def open(self, reading: PictureReadingRow) -> tuple[ItemRow, Image] | None:
        """The message and its picture, unless either has been erased meanwhile."""
        for message in self._log.get_many([reading.id]):
            for image in images_of(message):
                if image.digest == reading.digest:
                    return message, image
        return None

    def note(self, reading: PictureReadingRow, **state: Any) -> None:
        with self._log.db.write() as session:
            if self.open(reading):
                self._stored(reading)
                this = update(PictureReadingRow).filter_by(id=reading.id, digest=reading.digest)
                session.exec(this.values(state))

    def add_text(self, reading: PictureReadingRow, step: str, text: str, ref: str) -> bool:
        """Store what a step made of a picture in the message `ref`, once. Nobody in the chat said
        these words, so they count as a tool's."""
        with self._log.db.write():
            if not (opened := self.open(reading)) or getattr(self._stored(reading), step):
                return False
            message, image = opened
            self.note(reading, **{step: True})
            if text.strip():
                row = ItemRow(
                    kind=PICTURE,
                    text=text.strip(),
                    parts=(image,),
                    origin="tool",
                    derived_from=[ref],
                    conversation_id=message.conversation_id,
                    refused=message.refused,
                    said_at=message.said_at,
                )
                self._log.append(self._recall, [row])
        return True

    def forget(self, digests: Collection[str]) -> None:
        mine = _READING.between(*id_range(self._recall))
        with self._log.db.write() as session:
            session.exec(
                delete(PictureReadingRow).where(mine, col(PictureReadingRow.digest).in_(digests))
            )

    def _stored(self, reading: PictureReadingRow) -> PictureReadingRow:
        with self._log.db.write() as session:
            key = reading.id, reading.digest
            if not (row := session.get(PictureReadingRow, key, populate_existing=True)):
                session.add(row := PictureReadingRow(id=reading.id, digest=reading.digest))
                session.flush()
            return row

    def _stored_readings(self, *where: ColumnElement[bool]) -> list[PictureReadingRow]:
        mine = select(PictureReadingRow).where(_READING.between(*id_range(self._recall)), *where)
        with self._log.db.read() as session:
            return list(session.exec(mine.order_by(_READING.desc())))
