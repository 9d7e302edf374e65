"""An agent's skills, as its user manages them."""

import builtins
from dataclasses import dataclass
from pathlib import Path

from pagefault.agents.manager import AgentManager
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.files import PathName, Skipped, located
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.skills import folders
from pagefault.memory_tiers.skills.catalog import Listed, Skill, distinct
from pagefault.memory_tiers.skills.format import FILE, slug
from pagefault.memory_tiers.skills.store import Version


@dataclass(frozen=True)
class SkillReport:
    """What `skills.add` took in."""

    skills: list[Skill]
    skipped: list[Skipped]


@dataclass(eq=False, repr=False)
class Skills:
    """Instructions for kinds of task: those in granted folders, and those that you added or the
    agent wrote, which are in the store. A stored skill hides a folder's of the same name."""

    _memory: AgentMemory
    _manager: AgentManager

    def __post_init__(self) -> None:
        self._catalog = self._memory.skills

    def list(self) -> builtins.list[Skill]:
        """Each skill as it stands, by name."""
        return [self._catalog.described(skill) for skill in self._catalog.listed().values()]

    def page(self, limit: int, offset: int) -> builtins.list[Skill]:
        """Some of `list`. The other stored skills' texts are not read."""
        listed = [*self._catalog.listed().values()][offset : offset + limit]
        return [self._catalog.described(skill) for skill in listed]

    def skipped(self) -> builtins.list[Skipped]:
        """What is not used, such as a broken skill in a granted folder, and why."""
        problems: builtins.list[Skipped] = []
        self._catalog.listed(problems)
        return problems

    def get(self, name: str) -> Skill:
        """The version that is in use."""
        return self._catalog.described(self._catalog.find(name))

    def files(self, name: str) -> dict[str, bytes]:
        """Its files but for SKILL.md, by their paths within it."""
        return self._catalog.contents(self._catalog.find(name))

    def history(self, name: str) -> builtins.list[Skill]:
        """Its stored versions, oldest first, with those that were undone."""
        if not (versions := self._catalog.store.versions(slug(name))):
            self._catalog.find(name)
        return [self._catalog.described(Listed(v.name, v.description, None, v)) for v in versions]

    def add(self, path: PathName) -> SkillReport:
        """Copy a skill's folder into the store, or every skill below a folder. One that differs
        from the stored skill of its name becomes its next version. A skill that cannot be read is
        in the report's `skipped`, or raises if there is no other."""
        root = located(path).resolve()
        root = root.parent if root.name.casefold() == FILE.casefold() and root.is_file() else root
        if not root.is_dir():
            raise NotFoundError(f"There is no folder {root}. Name one that holds a {FILE}.")
        names, skipped = builtins.list[str](), builtins.list[Skipped]()
        for name, skill in distinct([str(root)], skipped).items():
            try:
                files = self._catalog.contents(Listed(name, "", skill))
            except PagefaultError as error:
                skipped.append(Skipped(str(skill.folder), str(error)))
                continue
            with self._memory.db.write():
                self._catalog.add(skill.manifest, files)
                if not names:
                    self._manager.update(self._memory.agent_id, None, None, {"skill_tools": True})
            names.append(name)
        if not names:
            cause = skipped[0] if skipped else f"{root} holds no {FILE}. Name a skill's folder."
            raise PagefaultError(str(cause))
        listed = self._catalog.listed()
        return SkillReport([self._catalog.described(listed[name]) for name in names], skipped)

    def export(self, folder: PathName, *names: str) -> builtins.list[Path]:
        """Write these skills, or all, each into a new folder of its name inside this one."""
        skills = [*map(self._catalog.find, names)] or [*self._catalog.listed().values()]
        places = {located(folder) / skill.name: skill for skill in skills}
        for place in filter(Path.exists, places):
            raise ConflictError(f"{place} exists. Remove it, or name another folder.")
        for place, skill in places.items():
            folders.write(place, self._catalog.manifest(skill), self._catalog.contents(skill))
        return [*places]

    def undo(self, name: str) -> Skill | None:
        """Take the newest stored version back. Returns what is in use then, if anything is."""
        with self._memory.db.write():
            if not (standing := [v for v in self._stored(name) if not v.undone]):
                raise ConflictError("All its stored versions are undone already.")
            self._catalog.store.undo(standing[-1])
        skill = self._catalog.listed().get(slug(name))
        return self._catalog.described(skill) if skill else None

    def remove(self, name: str) -> None:
        """Delete all its stored versions. To reach past prompts too, `forget` its ref instead."""
        with self._memory.db.write():
            self._catalog.store.remove(self._stored(name)[0].name)

    def _stored(self, name: str) -> builtins.list[Version]:
        if versions := self._catalog.store.versions(slug(name)):
            return versions
        raise ConflictError(
            f"It is read from {self.get(name).folder}, which Pagefault never changes. "
            "Change it there, or take the grant away."
        )
