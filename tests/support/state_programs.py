"""Seeded programs whose step reads and writes Python state, kept in many ways and reached in many ways."""

import operator
import random
import re
from typing import NamedTuple

PRELUDE = """
import argparse, array, collections, contextvars, copy, dataclasses, enum, functools, io, itertools, operator
import os, pickle, sys, threading, types, weakref
import numpy as np
import tinygrad_np as tg

class Plain:
    def __init__(self, v): self.v = v
    def get(self): return self.v
    @property
    def shown(self): return self.v
    def __call__(self): return self.v
    def __neg__(self): return self.v
class Slotted:
    __slots__ = ("v",)
    def __init__(self, v): self.v = v
@dataclasses.dataclass
class Record:
    v: object
class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
class Forwarding:
    def __init__(self, v): self.__dict__["inner"] = Plain(v)
    def __getattr__(self, name): return getattr(self.__dict__["inner"], name)
class Float(float): pass
class List(list): pass
Pair = collections.namedtuple("Pair", "first second")
KEPT = []

def tagged(owner, v):
    owner.v = v
    return owner
def closure(v):
    def get(): return v
    def put(new):
        nonlocal v
        v = new
    return get, put
def with_default(v):
    def get(v=v): return v
    return get
def by_keyword(v):
    def get(*, v=v): return v
    return get
def subclass(v): return type("Child", (type("Parent", (), {"v": v}),), {})
def of_metaclass(v): return type("Meta", (type,), {"v": v})("Made", (), {})
def weak(v):
    KEPT.append(Plain(v))
    return weakref.ref(KEPT[-1])
def variable(v):
    made = contextvars.ContextVar("v")
    made.set(v)
    return made
def matched(record):
    match record:
        case Record(v): return v
def matched_by_name(owner):
    match owner:
        case Plain(v=found): return found
def matched_key(table):
    match table:
        case {"v": found}: return found
def or_else(owner):
    try: return owner.extra
    except AttributeError: return owner.v
def yielded(owner): yield owner.v
def environment(v):
    name = f"{__name__}_{len(KEPT)}"
    KEPT.append(name)
    os.environ[name] = repr(v)
    return name
fetch = getattr
def name(): return chr(118)
"""


class Holder(NamedTuple):
    """`V` stands for what it holds, and `O` for the holder. Only a leaf's `V` is always a float."""

    make: str
    reads: list[str]
    writes: list[str]
    is_covered: bool = True  # a step that reads it by its first way must replay
    is_leaf: bool = False


BY_NAME = ["O.v", "getattr(O, name())", "fetch(O, name())", "operator.attrgetter(name())(O)", "or_else(O)"]
BY_NAME += ["next(yielded(O))", "[*map(getattr, [O], [name()])][0]", "eval('o.v', {'o': O})"]
BY_DICT = ["vars(O)[name()]", "O.__dict__[name()]", "O.__getattribute__(name())"]
SETS = ["O.v = V", "setattr(O, name(), V)"]
BY_KEY = ["O['v']", "O.get('v')", "[*O.values()][0]", "dict(O)['v']", "matched_key(O)", "operator.itemgetter('v')(O)"]
PUTS = ["O['v'] = V", "O.update(v=V)"]
BY_INDEX = ["O[0]", "next(iter(O))", "[each for each in O][-1]", "(lambda *items: items[0])(*O)"]
OWN_WAYS = ["O.get()", "O.shown", "O()", "(-O)", "matched_by_name(O)", "copy.copy(O).v", "O.__getstate__()[name()]"]

HOLDERS = [
    Holder("Plain(V)", BY_NAME + BY_DICT + OWN_WAYS, [*SETS, "vars(O).update(v=V)", "O.extra = V"]),
    Holder(
        "Plain(V)", ["O.v", "float('{0.v}'.format(O))", "pickle.loads(pickle.dumps(vars(O)))['v']"], SETS, is_leaf=True
    ),
    Holder("Slotted(V)", BY_NAME, SETS),
    Holder("Record(V)", [*BY_NAME, "matched(O)", "dataclasses.replace(O).v"], SETS),
    Holder("Record(V)", ["O.v", "dataclasses.astuple(O)[0]", "float(O == Record(2.0))"], SETS, is_leaf=True),
    Holder("argparse.Namespace(v=V)", BY_NAME + BY_DICT, [*SETS, "O.extra = V"]),
    Holder("types.SimpleNamespace(v=V)", BY_NAME + BY_DICT, SETS),
    Holder("types.SimpleNamespace(v=V)", ["O.v", "float(str(O)[12:-1])", 'float(f"{O}"[12:-1])'], SETS, is_leaf=True),
    Holder("tagged(types.ModuleType('settings'), V)", BY_NAME + BY_DICT, [*SETS, "O.extra = V"]),
    Holder("tagged(tg.nn.Module(), V)", BY_NAME + BY_DICT, [*SETS, "O.extra = V"]),
    Holder("tagged(tg.nn.Identity(), V)", BY_NAME + BY_DICT, SETS),
    Holder("tagged(tg.ones(1), V)", BY_NAME + BY_DICT, [*SETS, "O.extra = V"]),
    Holder("tagged(tg.nn.Parameter(tg.ones(1)), V)", BY_NAME, SETS),
    Holder("tagged(tg.optim.SGD([tg.ones(1)]), V)", BY_NAME, SETS),
    Holder("tagged(lambda: 0, V)", BY_NAME + BY_DICT, SETS),
    Holder("tagged(Float(1), V)", BY_NAME, SETS),
    Holder("tagged(List(), V)", BY_NAME, SETS),
    Holder("tagged(functools.partial(abs), V)", BY_NAME, SETS),
    Holder("tagged(enum.Enum('Mode', 'A').A, V)", BY_NAME, SETS),
    Holder("subclass(V)", BY_NAME, ["O.__base__.v = V", *SETS]),
    Holder("subclass(V)()", BY_NAME, ["type(O).__base__.v = V", "type(O).v = V", *SETS]),
    Holder("of_metaclass(V)", BY_NAME, ["type(O).v = V"]),
    Holder("Forwarding(V)", ["O.v", "O.shown"], ["O.inner.v = V"]),
    Holder("Dotted(v=V)", ["O.v", *BY_KEY], SETS + PUTS),
    Holder("{'v': V}", BY_KEY, PUTS),
    Holder("collections.OrderedDict(v=V)", BY_KEY, PUTS),
    Holder("collections.defaultdict(list, v=V)", BY_KEY, PUTS),
    Holder("collections.UserDict(v=V)", BY_KEY, PUTS),
    Holder("collections.ChainMap({}, {'v': V})", BY_KEY, PUTS),
    Holder(
        "collections.defaultdict(Plain(V))", ["O.default_factory()", "O.copy()[0]"], ["O.default_factory = Plain(V)"]
    ),
    Holder("types.MappingProxyType({'v': Plain(V)})", ["O['v'].v"], ["O['v'].v = V"]),
    Holder("{Plain(V): 0}", ["[*O][0].v"], ["[*O][0].v = V"]),
    Holder("[V]", BY_INDEX, ["O[0] = V", "O.insert(0, V)", "O[:] = [V]"]),
    Holder("List([V])", BY_INDEX, ["O[0] = V", "O.append(V)"]),
    Holder("collections.deque([V], 1)", BY_INDEX, ["O.append(V)"]),
    Holder("collections.UserList([V])", BY_INDEX, ["O[0] = V"]),
    Holder("{Plain(V)}", ["[*O][0].v", "max(O).v"], ["[*O][0].v = V", "O.clear(); O.add(Plain(V))"]),
    Holder("frozenset([Plain(V)])", ["[*O][0].v"], ["[*O][0].v = V"]),
    Holder("Pair(0, [V])", ["O.second[0]", "O._asdict()['second'][0]"], ["O[1][0] = V"]),
    Holder("slice(Plain(V))", ["O.stop.v"], ["O.stop.v = V"]),
    Holder("closure(V)", ["O[0]()", "O[0].__closure__[0].cell_contents"], ["O[1](V)"]),
    Holder("with_default(V)", ["O()", "O.__defaults__[0]"], ["O.__defaults__ = (V,)"]),
    Holder("by_keyword(V)", ["O()"], ["O.__kwdefaults__['v'] = V"]),
    Holder("Plain(V).get", ["O()"], ["O.__self__.v = V"]),
    Holder("{'v': V}.get", ["O('v')"], ["O.__self__['v'] = V"]),
    Holder("functools.partial(lambda v: v, v=V)", ["O()"], ["O.keywords['v'] = V"]),
    Holder("weak(V)", ["O().v"], ["O().v = V"]),
    Holder("np.array([V])", ["float(O[0])", "O.item()", "float(np.mean(O))"], ["O[0] = V", "O.fill(V)"], is_leaf=True),
    Holder(
        "environment(V)", ["float(os.getenv(O))", "float(os.environ[O])"], ["os.environ[O] = repr(V)"], is_leaf=True
    ),
    Holder("tg.tensor(V)", ["O.item()", "float(O._array)", "float(np.asarray(O))"], ["O.fill_(V)"], False, True),
    Holder("weakref.proxy(weak(V)())", BY_NAME, SETS, False),
    Holder("tagged(threading.local(), V)", BY_NAME, SETS, False),
    Holder("tagged(ValueError(), V)", BY_NAME, SETS, False),
    Holder("variable(V)", ["O.get()"], ["O.set(V)"], False),
    Holder("{'v': Plain(V)}.values()", ["[*O][0].v"], ["[*O][0].v = V"], False),
    Holder("itertools.repeat(Plain(V))", ["next(O).v"], ["next(O).v = V"], False),
    Holder("functools.cache(Plain(V))", ["O()"], ["O.__wrapped__.v = V; O.cache_clear()"], False),
    Holder("np.array([Plain(V)])", ["O[0].v"], ["O[0].v = V"], False),
    Holder("array.array('d', [V])", ["O[0]"], ["O[0] = V"], False, True),
    Holder("bytearray([int(V)])", ["float(O[0])"], ["O[0] = int(V) % 256"], False, True),
    Holder("io.StringIO(repr(V))", ["float(O.getvalue())"], ["O.__init__(repr(V))"], False, True),
    Holder("np.array([(V,)], [('v', float)])[0]", ["float(O['v'])"], ["O['v'] = V"], False, True),
]

# How the step comes by the outermost holder: its parameters, a first line, the expression, and the call's arguments.
ROOTS = [
    ("x", "pass", "root", "x"),
    ("x, given", "pass", "given", "x, root"),
    ("x, **options", "pass", "options['given']", "x, given=root"),
    ("x, given=[root]", "pass", "given[0]", "x"),
    ("x", "pass", "x.v", "tagged(x, root)"),
    ("x", "import MODULE as own", "own.root", "x"),
    ("x", "from MODULE import root as found", "found", "x"),
    ("x", "pass", "globals()['root']", "x"),
    ("x", "pass", "sys._getframe().f_globals['root']", "x"),
    ("x", "pass", "__import__(__name__).root", "x"),
]
COVERED_ROOTS = 7


def _fill(template, owner="", value=""):
    return "".join({"O": owner, "V": value}.get(word, word) for word in re.split(r"(\w+)", template))


def program(seed, holder=None):
    """The source of a module with `step`, `call(step)` and `change(number)`. With `holder`, the plainest use of it."""
    rng = random.Random(seed)
    inner = [each for each in HOLDERS if not each.is_leaf]
    chain = [holder] if holder else [*rng.choices(inner, k=rng.choice([0, 0, 1, 2])), rng.choice(HOLDERS)]
    parameters, first_line, start, arguments = rng.choice(ROOTS[:COVERED_ROOTS] if holder else ROOTS)

    def made(holders, value):
        for each in reversed(holders):
            value = _fill(each.make, value=value)
        return value

    def read(holders, owner, choose):
        for each in holders:
            owner = _fill(choose(each.reads), owner)
        return owner

    def write(owner, value, choose):
        depth = rng.randrange(len(chain))
        return _fill(choose(chain[depth].writes), read(chain[:depth], owner, choose), made(chain[depth + 1 :], value))

    first = operator.itemgetter(0)
    choose = first if holder else rng.choice
    effect = (
        "pass" if holder else rng.choice(["pass"] * 3 + [write(start, each, choose) for each in ("value + 1", "3.0")])
    )
    return f"""{PRELUDE}
root = {made(chain, "2.0")}

def step({parameters}):
    {first_line}
    value = {read(chain, start, choose)}
    {effect}
    return x * value

def call(step, x): return step({arguments}).item(), {read(chain, "root", first)}
def change(number): {write("root", "number", choose)}
"""
