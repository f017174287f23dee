"""Looks up and sets the attributes of modules, classes, instances and modelled values."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePosixPath

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter.calls import Calls, class_of
from abicheck_ops.imports.interpreter.choices import ABOUT_LIBRARIES, options_of
from abicheck_ops.imports.interpreter.models import (
    containers,
    files,
    frameworks,
    modules,
    text,
)
from abicheck_ops.imports.interpreter.models.table import (
    CONSTANTS,
    FUNCTIONS,
)
from abicheck_ops.imports.interpreter.values import (
    UNBOUND,
    Class,
    Either,
    Error,
    External,
    Function,
    Instance,
    Items,
    Module,
    Native,
    Record,
    Scope,
    Super,
    Table,
    Unknown,
    Value,
    is_plain,
)
from abicheck_ops.imports.reading import FRAMEWORKS, Ask


class Objects(Calls):
    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, External):
            return self.external(f"{owner.name}.{name}")
        if isinstance(owner, Either):
            return self.each(owner, lambda option: self.attribute(option, name))
        if isinstance(owner, Module):
            return self.module_attribute(owner, name)
        if isinstance(owner, Instance):
            return self._instance_attribute(owner, name)
        if isinstance(owner, Class):
            return self._class_attribute(owner, name)
        if isinstance(owner, Super):
            member = self.class_member(owner.after, name, skipped=1)
            is_known = isinstance(owner.instance, (Instance, Class)) and member is not UNBOUND
            return self.bound(member, owner.instance) if is_known else External("object")
        if isinstance(owner, Record) and "<module>" in owner.attributes:
            return self.attribute(owner.attributes["<module>"], name)
        if isinstance(owner, (Record, Error)):
            return self._record_attribute(owner, name)
        if isinstance(owner, Items):
            return containers.method_of_list(self, owner, name)
        if isinstance(owner, Table):
            return containers.method_of_dict(self, owner, name)
        if isinstance(owner, Unknown):
            return self._unknown_attribute(owner, name)
        if isinstance(owner, PurePosixPath):
            return files.member_of_path(self, owner, name)
        if owner is None:
            self._use_missing_value("AttributeError")
        if isinstance(owner, Function) and name == "__name__":
            return getattr(owner.node, "name", "<lambda>")
        return text.member_of_plain(self, owner, name) if is_plain(owner) else Unknown()

    def external(self, name: str) -> Value:
        if name in CONSTANTS:
            return CONSTANTS[name](self)
        if name.startswith("torch.ops.") and (operator := frameworks.operator_in(name)):
            frameworks.use_operator(self, operator, "AttributeError")
        elif name.endswith((".__file__", ".__path__")):
            found = modules.locate(self, name.rpartition(".")[0])
            if found is None:
                return Unknown(is_object=True)
            return found.path if name.endswith("__file__") else tuple(found.folders)
        return External(name)

    def _use_missing_value(self, raises: str) -> None:
        """This counts only if a library's failure has left the value out."""
        if self.logic.tags[self.here] & ABOUT_LIBRARIES:
            self.throw(self.error(raises, message=Unknown()))

    def variable(self, scope: Scope, name: str, otherwise: Callable[[], Value]) -> Value:
        """The value of a name that the scope has. `otherwise` serves where it is not yet bound."""
        value = self.narrow(scope.variables[name])
        if all(option is not UNBOUND for _, option in options_of(value)):
            return value
        return self.each(value, lambda option: otherwise() if option is UNBOUND else option)

    def unbound(self, scope: Scope, name: str, raises: str) -> Value:
        """A name that is not bound counts only if a library's failure has left it so."""
        is_bound = self.is_bound(scope.variables.get(name, UNBOUND))
        if self.logic.tags[is_bound] & ABOUT_LIBRARIES and not scope.module.is_open:
            self._use_missing_value(raises)
        return Unknown()

    def module_attribute(self, module: Module, name: str, raises: str = "AttributeError") -> Value:
        scope = module.scope

        def otherwise() -> Value:
            if (submodule := self.modules.get(f"{module.name}.{name}")) is not None:
                return submodule
            if name == "__dict__":
                module.is_open = True
            elif "__getattr__" in scope.variables and name != "__getattr__":
                return self.call(self.variable(scope, "__getattr__", Unknown), [name], {})
            return self.unbound(scope, name, raises)

        return self.variable(scope, name, otherwise) if name in scope.variables else otherwise()

    def _instance_attribute(self, instance: Instance, name: str) -> Value:
        def inherited() -> Value:
            if name == "__class__":
                return instance.owner
            member = self.class_member(instance.owner, name)
            if member is not UNBOUND:
                return self.bound(member, instance)
            fallback = self.method(instance, "__getattr__")
            return self.call(fallback, [name], {}) if fallback else Unknown()

        own = self.narrow(instance.scope.variables.get(name, UNBOUND))
        return self.each(own, lambda option: inherited() if option is UNBOUND else option)

    def _class_attribute(self, owner: Class, name: str) -> Value:
        if name == "__name__":
            return owner.name
        member = self.class_member(owner, name)
        is_enum = any("Enum" in getattr(base, "name", "") for base in self.ancestry(owner)[1:])
        if is_enum and not isinstance(member, Function):
            return External(f"{owner.scope.module.name}.{owner.name}.{name}")
        return self.bound(member, owner)

    def _record_attribute(self, owner: Record | Error, name: str) -> Value:
        if name in owner.attributes:
            return self.narrow(owner.attributes[name])
        if isinstance(owner, Error) and name in ("msg", "message", "args"):
            return (owner.message,) if name == "args" else owner.message
        if isinstance(owner, Error) and name == "with_traceback":
            return Native(lambda *_: owner)
        return Unknown()

    def _unknown_attribute(self, owner: Unknown, name: str) -> Value:
        if f".{name}" in FUNCTIONS:
            return External(f".{name}")
        if name == "parent" or (name in files.PATH_METHODS and "/" in owner.text):
            return files.member_of_path(self, owner, name)
        if name == "joinpath":
            return files.member_of_path(self, owner, name)
        return text.member_of_unknown(owner, name)

    def has_attribute(self, owner: Value, name: str) -> Condition:
        if isinstance(owner, External):
            dotted, top = f"{owner.name}.{name}", owner.name.partition(".")[0]
            if operator := frameworks.operator_in(dotted):
                return self.logic.negate(frameworks.lacks_operator(self, operator))
            if dotted in CONSTANTS or dotted in FUNCTIONS:
                return ALWAYS
            if dotted == "sys.pypy_version_info":
                return NEVER
            is_frameworks = top in FRAMEWORKS and ".ops." not in dotted
            return self.ask_once(Ask.ATTRIBUTE if is_frameworks else Ask.OTHER, dotted)
        if is_plain(owner):
            return int(hasattr(owner, name))
        found = NEVER
        if isinstance(owner, (Module, Instance)):
            found = self.is_bound(owner.scope.variables.get(name, UNBOUND))
        if isinstance(owner, (Instance, Class)):
            member = self.class_member(class_of(owner), name)
            found = self.logic.either(found, self.is_bound(member))
        if isinstance(owner, Record):
            found = int(name in owner.attributes)
        if isinstance(owner, Module) and not self.may_have_more(owner):
            return found
        if isinstance(owner, Unknown):
            return self.ask_of(owner, ("hasattr", name))
        return self.logic.either(found, self.ask(Ask.OTHER))

    def may_have_more(self, module: Module) -> bool:
        return module.is_open or "__getattr__" in module.scope.variables

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        """An empty name stands for one that is not known."""

        def assign(option: Value) -> Value:
            if isinstance(option, Module) and not name:
                option.is_open = True
            elif isinstance(option, (Module, Instance)):
                self.assign(option.scope, name, value)
            elif isinstance(option, Class):
                self.assign(self.members(option), name, value)
            elif isinstance(option, (Record, Error)):
                earlier = option.attributes.get(name, Unknown())
                option.attributes[name] = self.pick(self.here, value, earlier)
            elif option == External("sys") and name == "path":
                self.import_path = value

        self.each(owner, assign)
