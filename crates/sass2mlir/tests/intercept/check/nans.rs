//! `check --nans`, from a launch to the report.

use super::Session;

fn squares(options: &str, numbers: &[f32]) -> crate::rig::Run {
    let mut it = Session::start(options);
    let cell = it.call("device", 4);
    for number in numbers {
        it.gpu.write(cell, number.to_bits());
        it.launch("subtract_square", cell, 0);
    }
    it.end()
}

#[test]
fn a_nan_is_reported_once_and_before_the_infinity_that_came_first() {
    let run = squares("--nans", &[2.0, 1e30, 1e31, f32::INFINITY, f32::INFINITY]);
    assert_eq!(run.output.status.code(), Some(1), "{}", run.stderr);
    let titles = run.stderr.lines().filter_map(|it| it.split_once(": FFMA")).map(|it| it.0);
    assert_eq!(Vec::from_iter(titles), ["NaN", "infinity"], "{}", run.stderr);
    for part in ["by subtract_square at 0x", "accesses.cu:", "in thread (0, 0, 0)", "errors: 2;"] {
        assert!(run.stderr.contains(part), "{}", run.stderr);
    }
}

#[test]
fn a_nan_that_is_only_passed_on_is_no_error() {
    let run = squares("--nans", &[2.0, f32::NAN]);
    assert_eq!(run.output.status.code(), Some(0), "{}", run.stderr);
}
