//! The screen for PTX, with ptxas as the judge.

use std::{collections::BTreeSet, fs};

use sass_common::Source;
use sass_cubin::Cubin;
use sass_isa::Catalog;
use sass_signatures::Rules;

const DECLARATIONS: &str = r#"
.file 1 "k.cu"
.shared .align 16 .b8 tile[1024];
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.extern .func (.param .b64 r) malloc(.param .b64 a);
.extern .func free(.param .b64 a);
.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
"#;

fn kernel(name: &str, body: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 p) {{
        .reg .b64 %a, %d; .reg .b32 %r, %s; .reg .f32 %f; .reg .f64 %g; .reg .pred %p;
        ld.param.u64 %a, [p]; ld.global.u32 %r, [%a]; ld.global.u64 %d, [%a+8];
        mov.b32 %f, %r; mov.b64 %g, %d; mov.u32 %s, tile; setp.eq.u32 %p, %r, 7;
        {body}
        @%p st.global.u32 [%a], %r; st.global.u64 [%a+8], %d;
        st.global.f32 [%a+16], %f; st.global.f64 [%a+24], %g; }}\n"
    )
}

fn module(sm: &str, kernels: &str) -> String {
    format!(".version 9.0\n.target {sm}\n.address_size 64\n{DECLARATIONS}{kernels}")
}

/// A rule for each name and the text of its case.
fn rules<'a>(cases: impl IntoIterator<Item = (&'a str, String)>) -> Rules {
    let rule = |(id, case)| {
        format!(
            "[[rule]]\nid = '{id}'\ndescription = ''\nreference = ''
            [[rule.case]]\nlevel = 'match'\nmessage = ''\n{case}\n"
        )
    };
    let text = cases.into_iter().map(rule).collect();
    Rules::parse([&Source { name: "rules.toml".into(), text }]).unwrap()
}

/// A rule for each kind that the screen traces, and `wide` for a fence of more than block scope.
fn traced() -> Rules {
    let kinds = "fence clock discard atomic cluster-barrier sleep tensor texture".split(' ');
    let wide = ("wide", "when = { kind = 'fence', scope = ['gpu', 'system'] }".into());
    rules(kinds.map(|kind| (kind, format!("when.kind = '{kind}'"))).chain([wide]))
}

fn doubts(rules: &Rules, module: &str) -> BTreeSet<String> {
    rules.screen_ptx(module.as_bytes()).iter().map(|doubt| doubt.rule.id.clone()).collect()
}

/// The oldest target, the doubts and the text of each line of ptx.txt.
fn statements() -> impl Iterator<Item = (u16, BTreeSet<String>, String)> {
    let lines = include_str!("ptx.txt").lines().filter(|it| it.starts_with(char::is_numeric));
    lines.map(|line| {
        let [oldest, doubts, body] = Vec::from_iter(line.splitn(3, " | "))[..] else {
            panic!("{line}")
        };
        let doubts = match doubts.trim() {
            "any" => traced().rules().iter().map(|rule| rule.id.clone()).collect(),
            doubts => doubts.split_whitespace().map(str::to_owned).collect(),
        };
        (oldest.parse().unwrap(), doubts, body.replace('⏎', "\n").replace('␍', "\r"))
    })
}

#[test]
fn each_statement_raises_its_own_doubts() {
    let rules = traced();
    for (_, expected, body) in statements() {
        assert_eq!(doubts(&rules, &module("sm_90", &kernel("k", &body))), expected, "{body}");
    }
}

#[test]
fn ptxas_emits_nothing_that_the_screen_rules_out() {
    let (rules, mut wrong, mut seen) = (traced(), BTreeSet::new(), BTreeSet::new());
    for number in [70, 75, 80, 90, 100, 120] {
        let sm = format!("sm_{number}");
        let cases: Vec<_> = statements().filter(|(oldest, ..)| *oldest <= number).collect();
        let kernels = cases.iter().enumerate().map(|(at, it)| kernel(&format!("k{at}"), &it.2));
        let text = module(&sm, &kernels.collect::<String>());
        let bytes = match number {
            70 => sass_testkit::volta_cubin_of_ptx(&text, &sm),
            _ => fs::read(sass_testkit::nvcc_text("k.ptx", &text, &["-cubin", "-arch", &sm]))
                .unwrap(),
        };
        let cubin = Cubin::parse(&bytes).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        for finding in rules.scan(&sass_load::program(&cubin, table)).findings {
            let (_, doubts, body) = &cases[finding.name[1..].parse::<usize>().unwrap()];
            if !doubts.contains(&finding.rule) {
                wrong.insert(format!("{sm}: {} in {body}", finding.rule));
            }
            seen.insert(finding.rule);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(seen.len(), rules.rules().len(), "only these were emitted: {seen:?}");
}

#[test]
fn what_is_not_understood_may_compile_to_anything() {
    let rules = traced();
    let calm = module("sm_90", &kernel("k", ""));
    for text in [
        calm.replace("sm_90", "sm_90, debug"),
        calm.replace("vprintf", "__cuda_sm70_warpsync"),
        calm.replace("free", "add"),
        calm.replace(".shared", ".novel"),
        calm.replace("%r, 7", "%novel, 7"),
        calm.replace("ld.global", "ld.novel"),
        calm.replace("mov.b32", ".reg .b32 novel; novel.b32"),
        calm.replace("mov.b32", ".pragma \"novel\"; mov.b32"),
        calm.replace("mov.b32", &format!("mov{}", ".b32".repeat(99))),
        calm.replace("mov.b32", ".pragma \"nounroll novel\"; mov.b32"),
        calm.replace('}', ""),
        format!(".version 9.0 .target sm_80 /*\n{calm} // */"),
        calm.clone() + "/* open",
        calm.clone() + ".pragma \"open",
        calm.clone() + "\0",
    ] {
        assert_eq!(doubts(&rules, &text).len(), rules.rules().len(), "{text}");
    }
}

#[test]
fn no_cut_through_a_module_hides_a_fence_after_it() {
    let rules = Rules::load(&[], &[]).unwrap();
    let text =
        module("sm_90", &kernel("k", "// x\n /* y */ .loc 1 2 3 list: .pragma \"nounroll\";"));
    let text = text + ".section .debug_str { name: .b8 1, 0 }";
    for cut in 0..=text.len() {
        let fenced = format!("{}\n.entry f() {{ membar.gl; }}", &text[..cut]);
        assert!(!rules.screen_ptx(fenced.as_bytes()).is_empty(), "{fenced}");
    }
}

#[test]
fn a_rule_is_ruled_out_only_by_what_it_needs() {
    let rules = rules([
        ("membar", "when.mnemonic = 'MEMBAR'".into()),
        ("either", "when.any = [{ kind = 'clock' }, { mnemonic = 'ATOMG' }]".into()),
        ("timed", "when = { kind = 'load', timed = 'difference' }".into()),
        ("imad", "when.mnemonic = 'IMAD'".into()),
        ("special", "when.mnemonic = 'CS2R'".into()),
        ("modifier", "when.modifier = 'STRONG'".into()),
        ("negated", "when.not.kind = 'fence'".into()),
        ("hash", format!("code-hash = ['{}']", "ab".repeat(32))),
    ]);
    let doubts = doubts(&rules, &module("sm_90", &kernel("k", "")));
    assert_eq!(Vec::from_iter(doubts), ["hash", "imad", "modifier", "negated", "special"]);
}

#[test]
fn a_doubt_names_its_cause() {
    let rules = Rules::load(&[], &[]).unwrap();
    let doubts = rules.screen_ptx(b".entry k() {\nmembar.cta;\nmembar /**/ .gl; }");
    let causes = doubts.iter().map(|it| format!("{} {}", it.rule.id, it.cause.as_ref().unwrap()));
    assert_eq!(Vec::from_iter(causes), ["membar-loop `membar.gl` at line 3"]);
}

#[test]
fn the_ptx_of_ordinary_kernels_is_cleared() {
    let rules = Rules::load(&[], &[]).unwrap();
    let source = r#"#include <cassert>
        #include <cstdio>
        __device__ __forceinline__ float twice(float x) { return 2 * sinf(x); }
        __device__ __noinline__ int third(int x) { return x / 3; }
        __constant__ int table[] = {1, 2, 3};
        __global__ void fence(float *p, int n) {
          assert(n);
          printf("membar.gl; %d", third(table[n]));
          atomicAdd(p, twice(__shfl_down_sync(~0u, p[threadIdx.x], 1)));
          __syncthreads();
        }"#;
    let ptx = sass_testkit::nvcc_text("k.cu", source, &["-ptx", "-lineinfo", "-src-in-ptx"]);
    let doubts = rules.screen_ptx(&fs::read(ptx).unwrap());
    assert_eq!(Vec::from_iter(doubts.into_iter().map(|doubt| doubt.cause)), []);
}
