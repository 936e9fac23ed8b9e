//! What the property tests need to write programs in each language.

#[derive(Debug)]
pub struct Sample {
    pub path: &'static str,
    /// Pieces of code, whole and broken, parted by `|`.
    pub fragments: &'static str,
    /// A definition, in which `NAME` and `BODY` are to be replaced.
    pub definition: &'static str,
    /// What follows each definition but the last.
    pub separator: &'static str,
    pub frames: &'static [Frame],
}

/// A place for definitions: the text before them, their indentation, the text after them, and the
/// start of their symbols' names.
pub type Frame = (&'static str, &'static str, &'static str, &'static str);

const TOP: Frame = ("", "", "", "");

const SCRIPT: &str = "function a() {}|const b = () => a();|class C {|m() {}|x = 1|@d|}|}|export |\
    default |import { a, b } from 'm';|import a from 'm'|import {|} from 'm'|const o = {|k: 1|\
    describe('s', () => {|it.only('t', () => {});|});|interface I {|enum E {|<p>|</p>|`|// c\n|/*";

const fn script(path: &'static str) -> Sample {
    Sample {
        path,
        fragments: SCRIPT,
        definition: "NAME() { return BODY; }",
        separator: "",
        frames: &[("class S {\n", "  ", "}\n", "S.")],
    }
}

const C_FAMILY: Sample = Sample {
    path: "a.cpp",
    fragments: "#include <a>\n|#define A 1\n|#ifdef A\n|#else\n|#endif\n|int a(void);|int a() {}|\
        int S::b() {}|struct S {|class C {|public:|enum E {|A|typedef |namespace n {|\
        extern \"C\" {|}|};|int x;|TEST(A, B) {}|TEST_CASE(\"t\")|{}|// é\n|/*",
    definition: "int NAME() { return BODY; }",
    separator: "",
    frames: &[
        TOP,
        ("class S {\npublic:\n", "    ", "};\n", "S."),
        ("namespace S {\n", "", "}\n", "S."),
    ],
};

pub const SAMPLES: &[Sample] = &[
    Sample {
        path: "a.rs",
        fragments: "fn a() {}|fn b() { a() }|fn c(|struct S { a: u8, b: u8 }|enum E {|A,|B|\
            impl S {|impl T for S {|mod m {|extern {|}|}|use a::{b, c};|use a::b;|use a::{|};|\
            #[test]|#[cfg(x)]|#![a]|// é\n|/// d\n|//! i\n|/* c */|/*|m!();",
        definition: "fn NAME() { BODY }",
        separator: "",
        frames: &[TOP, ("impl S {\n", "    ", "}\n", "S.")],
    },
    Sample {
        path: "a.py",
        fragments: "def a(): pass\n|def test_b():\n|class C:\n|class D: |    |    x = 1\n|\
            \tdef m(s): a()\n|@d\n|import a, b\n|from a import (|from a import b|)|\\\n|# é\n|\
            if TYPE_CHECKING:\n|__all__ = ['a'|]|'''|X: int = 1|#!x\n",
        definition: "def NAME(): return BODY",
        separator: "",
        frames: &[TOP, ("class S:\n", "    ", "", "S.")],
    },
    Sample {
        path: "a.go",
        fragments: "package p\n|func a() {}\n|func (s *S) b() { a() }\n|func c(|type S struct {|\
            type I interface {|x int|}|import (|import \"a\"\n|b \"b\"|)|const (|var (|A = iota|\
            var _ = 1|//go:build x\n|// é\n|/*|`",
        definition: "func NAME() int { return BODY }",
        separator: "",
        frames: &[("package p\n\n", "", "", "")],
    },
    Sample {
        path: "a.java",
        fragments: "package p;|import a.B;|import a.*;|class C {|class C {|enum E {|A|B(1)|}|}|\
            void a() {}|void a(int n) {}|void b(|int x = 1;|@Test |static {}|// é\n|/** d */|/*",
        definition: "int NAME() { return BODY; }",
        separator: "",
        frames: &[
            ("class S {\n", "    ", "}\n", "S."),
            ("enum S {\n    A;\n", "    ", "}\n", "S."),
        ],
    },
    Sample {
        path: "a.cs",
        fragments: "using A;|using B = A.C;|namespace N;|namespace N {|class C {|class C {|enum E {|\
            A|}|}|void A() {}|int P { get; }|int x = 1;|[Fact]|\n#if X\n|\n#else\n|\n#endif\n|\
            \n#region r\n|/// d\n|// é\n|/*|$\"{",
        definition: "int NAME() { return BODY; }",
        separator: "",
        frames: &[("namespace N;\nclass S {\n", "    ", "}\n", "S.")],
    },
    Sample { path: "a.c", frames: &[TOP, ("#ifdef X\n", "", "#endif\n", "")], ..C_FAMILY },
    Sample { path: "a.h", frames: &[("#ifndef G\n#define G\n", "", "#endif\n", "")], ..C_FAMILY },
    C_FAMILY,
    Sample {
        path: "a.kt",
        fragments: "package p\n|import a.B\n|import a.*\n|class C {|enum class E {|A|}|}|\
            fun a() {}\n|fun C.b() = 1\n|val x = 1\n|companion object {|@Test |\
            class T : FunSpec({|test(\"t\") {}\n|})|// é\n|/*",
        definition: "fun NAME() = BODY",
        separator: "",
        frames: &[TOP, ("class S {\n", "    ", "}\n", "S.")],
    },
    Sample {
        path: "a.rb",
        fragments: "require 'a'\n|module M\n|class C\n|class << self\n|end\n|end\n|def a; end\n|\
            def self.b\n|private\n|X = 1\n|Y = <<A\n|A\n|describe C do\n|it('t') { skip }\n|\
            # é\n|=begin\n|__END__\n",
        definition: "def NAME; BODY; end",
        separator: "",
        frames: &[TOP, ("class S\n", "  ", "end\n", "S.")],
    },
    Sample {
        path: "a.php",
        fragments: "<?php |<?php |<?php |?>|namespace N;|use A\\B;|use A\\{|B|};|require 'a';|\
            class C {|}|}|function a() {}|const X = 1;|public $x;|#[Test]|it('t', fn() => 1);|\
            <<<A\n|// é\n|/*",
        definition: "function NAME() { return BODY; }",
        separator: "",
        frames: &[("<?php\n", "", "", ""), ("<?php\nclass S {\n", "    ", "}\n", "S.")],
    },
    Sample {
        path: "a.swift",
        fragments: "import A\n|struct S {|extension S: P {|enum E {|case a\n|}|}|func a() {}\n|\
            init() {}\n|var x = 1\n|@Test |\n#if X\n|\n#else\n|\n#endif\n|// é\n|/*",
        definition: "func NAME() -> Int { BODY }",
        separator: "",
        frames: &[TOP, ("extension S {\n", "    ", "}\n", "S.")],
    },
    Sample { definition: "function NAME() { return BODY; }", frames: &[TOP], ..script("a.js") },
    script("a.ts"),
    Sample { definition: "const NAME = () => <p>BODY</p>;", frames: &[TOP], ..script("a.tsx") },
    Sample {
        path: "a.json",
        fragments: "{|{|}|}|[|]|\"a\": 1|\"b\": {|\"\": 2|{\"a\": {\"b\": 1}, \"c\": 2}|// é\n|:",
        definition: "\"NAME\": BODY",
        separator: ",",
        frames: &[("{\n", "  ", "}\n", ""), ("{\"S\": {\n", "  ", "}}\n", "S.")],
    },
    Sample {
        path: "a.toml",
        fragments: "[a]\n|[a.b]\n|[[c]]\n|[c.d]\n|name = 'n'\n|a = 1\n|a.b = 2|\"\" = [|]|[|# é\n|'''",
        definition: "NAME = BODY",
        separator: "",
        frames: &[TOP, ("[S]\n", "", "", "S.")],
    },
    Sample {
        path: "a.yaml",
        fragments: "a: 1\n|b:\n|b: &x\n|  c: *x\n|  |- d\n|---\n|? e\n|: |f: >\n|{|}|# é\n|  # c\n",
        definition: "NAME: BODY",
        separator: "",
        frames: &[TOP, ("S:\n", "  ", "", "S.")],
    },
    Sample {
        path: "a.md",
        fragments: "# A\n|## B\n|### B #\n|#\n|C\n===\n|---\n|text|é\n|- item\n|> |```\n|    |<div>",
        definition: "## NAME\nBODY",
        separator: "",
        frames: &[TOP, ("# S\n", "", "", "S.")],
    },
];
