//! The checker of values, on the cases in `values.sass`.

use sass_analysis::Function;
use sass_common::ByteOffset;
use sass_isa::{Catalog, Control};
use sass_verify::{Cause, check_rewritten};

#[test]
fn lost_values_are_named() {
    let sm = "sm_90".parse().unwrap();
    let table = Catalog::builtin().table(sm).unwrap();
    for case in include_str!("values.sass").split("\n\n").skip(1) {
        let expected: Vec<_> = case.lines().filter_map(|it| it.strip_prefix("=> ")).collect();
        let lines: Vec<_> = case.lines().filter(|it| it.starts_with([' ', '*'])).collect();
        let assemble = |(index, line): (usize, &&str)| {
            Some(
                table
                    .assemble(&line[2..], Control::default(), ByteOffset::of_index(index))
                    .unwrap(),
            )
        };
        let code: Vec<_> = lines.iter().enumerate().map(assemble).collect();
        let mut function = Function::new("f", code);
        function.is_kernel = !case.contains("device function");
        let found =
            check_rewritten(&function, sm, |at, _| lines[at.index()].starts_with('*'), |_| false);
        let lost = found.iter().filter(|it| matches!(it.cause, Cause::Overwritten(_)));
        assert_eq!(lost.map(ToString::to_string).collect::<Vec<_>>(), expected, "{case}");
    }
}
