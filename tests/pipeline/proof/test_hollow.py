"""Hollowed-out code is given to the real interpreter or compiler: it must build, and do nothing."""

import pytest

from pipeline.proof.hollow import CannotHollow, blanked, emptied
from pipeline.proof.syntax import parse

PYTHON = '''\
"""模块"""
from __future__ import annotations
import asyncio, functools

def twice(f):
    @functools.wraps(f)
    def wrapper(*a): return 2 * f(*a)
    return wrapper

def table():  # called as the module loads
    # a comment
    return [1, 2]
SIZE = len(table())

@twice
def one(): x = 1; return x
def documented():
    """Stays."""
    global SIZE
    return 1
def short(): "Stays too."; return 1
def only_words():
    """Nothing else."""
def numbers():
    yield 1
async def later(a,
                b=lambda: 2): return 1
class Box:
\tdef __init__(self):
\t\tself.x = 1
\t@property
\tdef size(self) -> int:
\t\treturn 1
square = lambda n: n * n if n else 0
'''
JAVASCRIPT = """\
function table() { return [1, 2] }
const SIZE = table().length
class Base { constructor() { this.x = 1 } }
class Box extends Base { constructor() { super() }
  get size() { return 1 } set size(v) {}
  static of() { return 1 } }
module.exports = {
  SIZE, table, Box, arrow: a => b => a + b, object: () => ({ a: 1 }),
  old: function () { "use strict"; return 1 },
  *numbers() { yield 1 },
}
if (require.main === module) console.log(String(module.exports.old()))
"""
GO = """\
package main

import "fmt"

type Box struct{ n int }

func (b *Box) Size() int { return b.n }
func Pair(fmt int) (Box, error) { return Box{fmt}, nil }
func Named() (n int, s string) {
	return 1, "a"
}
func Same[T any](x T) T { return x }
func Maker() func() int { return func() int { return 1 } }
func Say()              { fmt.Println("said") }
"""
RUST = """\
#![deny(warnings)]
pub struct Counter<T>(T);
impl<T: Clone> Counter<T> {
    pub fn new(x: T) -> Self { Counter(x) }
    pub fn get(&self) -> T { self.0.clone() }
    pub fn name(&self) -> &str { "counter" }
}
pub const fn fixed() -> u8 { 1 }
pub fn parse(s: &str) -> Result<i32, std::num::ParseIntError> { s.parse() }
pub fn each() -> impl Iterator<Item = u8> { 0..2 }
pub fn some() -> Option<Counter<u8>> { Some(Counter(1)) }
pub fn say() { println!("said") }

#[cfg(test)]
mod tests {
    fn helper() -> u8 { 7 }
}
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_python_functions_return_nothing_once_their_module_has_loaded(play, line_end):
    show = (
        "from m import *\nprint(SIZE, table(), one(), documented(), documented.__doc__, short(), "
        "list(numbers()), asyncio.run(later(1)), vars(Box()), Box().size, square(2))"
    )
    files = {"m.py": emptied("m.py", PYTHON.replace("\n", line_end).encode()), "show.py": show}
    assert play(files, "python3 show.py") == "2 None None None Stays. None [] None {} None None\n"


@pytest.mark.parametrize(
    ("name", "source", "program"),
    [
        ("tool", b"#!/usr/bin/env python3\ndef f(): return 1\nprint(f())\n", "python3"),
        ("bom.py", b"\xef\xbb\xbfdef f():\n    return 1\nprint(f())", "python3"),
        ("gbk.py", "# coding: gbk\ndef f():\n    return '中文'  # 注释\nprint(f())".encode("gbk"), "python3"),
    ],
)
def test_a_script_is_hollow_when_it_is_run(play, name, source, program):
    assert play({name: emptied(name, source)}, f"{program} {name}") == "None\n"


def test_javascript_functions_return_nothing_once_loaded_or_when_run(play):
    show = (
        "const m = require('./m')\nconsole.log(m.SIZE, m.table(), m.arrow(1), m.object(), m.old(), "
        "[...m.numbers()], new m.Box().size, m.Box.of())"
    )
    files = {"m.js": emptied("m.js", JAVASCRIPT.encode()), "show.js": show}
    assert play(files, "node show.js") == "2 undefined undefined undefined undefined [] undefined undefined\n"
    assert play({}, "node m.js").count("TypeError") == 1


@pytest.mark.parametrize("name", ["a.ts", "a.tsx"])
def test_typescript_keeps_its_syntax(name):
    source = b"export function f(a: number): number { return a }\nclass A { constructor(private x = 1) {} }\n"
    hollow = emptied(
        name, source + b"export const g = (a: number): string => `${a}`\ninterface I { m(): void }\n"
    )
    assert not parse("typescript", hollow).has_error
    assert (hollow.count(b"undefined as never"), hollow.count(b" return;")) == (2, 0)


def test_go_functions_return_zero_values(play):
    show = """package main
import "fmt"
func main() { b, e := Pair(3); n, s := Named(); Say(); fmt.Println((&Box{2}).Size(), b, e, n, s == "", Same(5), Maker() == nil) }
"""  # noqa: E501
    files = {"m.go": emptied("m.go", GO.encode()), "main.go": show}
    assert play(files, "go run m.go main.go") == "0 {0} <nil> 0 true 0 true\n"


def test_rust_functions_return_a_default_where_there_is_one_and_its_tests_stay(play):
    show = """fn main() { say(); let c = Counter::new(4);
        println!("{} {:?} {} {:?} {} {}", c.get(), c.name(), fixed(), parse("5"), each().count(), some().is_none()) }"""  # noqa: E501
    hollow = emptied("lib.rs", RUST.encode())
    assert play({"m.rs": hollow + show.encode()}, "rustc m.rs && ./m") == '4 "" 1 Ok(0) 2 true\n'
    assert hollow.endswith(tests := RUST[RUST.index("#[cfg(test)]") :].encode())
    assert blanked("lib.rs", RUST.encode()).strip() == tests.strip()


def test_a_blanked_file_keeps_its_size_and_lines():
    assert blanked("a.csv", "名,1\r\nb\n".encode()) == b"     \r\n \n"


@pytest.mark.parametrize(
    ("name", "source"),
    [("a.md", b"def f(): 1"), ("a.py", b"X = 1\n"), ("a.sh", b"echo 1\n"), ("a.png", b"\x89\0")],
)
def test_a_file_with_no_function_stays_as_it_is(name, source):
    assert emptied(name, source) == source


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.c", b"int f();"),
        ("a.sh", b"f() { :; }"),
        ("tool", b"#!/usr/bin/perl -w\n"),
        ("a.py", b"def f(:\n"),
    ],
)
def test_a_program_whose_functions_cannot_be_emptied_is_named(name, source):
    with pytest.raises(CannotHollow, match=name):
        emptied(name, source)


@pytest.mark.downloads
def test_hollow_typescript_passes_the_strict_compiler(play):
    source = b"""export class A { x: number; constructor() { this.x = 1 } get y(): string { return "y" }
  set y(v) {} }
export async function f(a?: string): Promise<number> { if (!a) throw new Error(); return a.length }
export const g = (a: number): number[] => [a].map(n => n + 1)
"""
    command = (
        "npm install --silent typescript@5 && npx tsc --strict --noEmit --target es2022 a.ts && echo built"
    )
    assert play({"package.json": "{}", "a.ts": emptied("a.ts", source)}, command) == "built\n"
