//! Replaces each instruction that matches `pattern` with the instructions in `with`.
//!
//! A name of `with` that the pattern lacks is a temporary: its first mention must be a destination,
//! and gets a new register. A name that starts with `p` is a predicate. The old instruction's guard
//! is put before each new one.

mod pattern;

use std::collections::BTreeMap;

use sass_pass_sdk::{Error, Function, Op, Options, Pass, Place, Result, Value};

use crate::pattern::{Captures, Pattern, normalize};

/// The `replace` pass.
#[derive(Debug)]
pub struct Replace {
    pattern: Pattern,
    replacement: Vec<Pattern>,
}

impl Pass for Replace {
    const NAME: &str = "replace";

    fn new(options: &Options) -> Result<Self> {
        let read = |key, line: &str| match line.trim_start().starts_with('@') {
            true => Err(options.reject(key, "write no guard: that of each match is kept")),
            false => Pattern::new(line).map_err(|cause| options.reject(key, cause)),
        };
        let (pattern, lines) = (options.get::<String>("pattern")?, options.list("with"));
        let pattern = pattern.ok_or_else(|| options.reject("pattern", "`pattern` is missing"))?;
        if lines.is_empty() {
            return Err(options.reject("with", r#"`with` is missing; to erase, write with = """#));
        }
        let lines = lines.iter().filter(|line| !line.trim().is_empty());
        let replacement = lines.map(|line| read("with", line)).collect::<Result<_>>()?;
        Ok(Self { pattern: read("pattern", &normalize(&pattern))?, replacement })
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let mut count = 0;
        for op in function.all_ops() {
            let text = function.text(op);
            let (guard, rest) =
                text.split_once(' ').filter(|_| text.starts_with('@')).unwrap_or(("", &text));
            let rest = normalize(rest);
            let Some(captures) = self.pattern.captures(&rest) else { continue };
            if function.names_place(op) {
                return Err(Error::Refused(format!(
                    "`{text}` holds a place in the code, so it must stay"
                )));
            }
            self.replace(function, op, guard, &captures)?;
            count += 1;
        }
        function.describe_change(format_args!(
            "{count} instruction{} replaced",
            if count == 1 { "" } else { "s" }
        ));
        Ok(())
    }
}

impl Replace {
    fn replace(
        &self,
        function: &mut Function,
        old: Op,
        guard: &str,
        captures: &Captures,
    ) -> Result<()> {
        let mut temporaries = BTreeMap::<&str, Vec<Value>>::new();
        let mut written = BTreeMap::new();
        for line in &self.replacement {
            let any = |name: &str| if name.starts_with('p') { "P?" } else { "R?" };
            let assembly = line.fill(|name| captures.get(name).copied().unwrap_or(any(name)));
            let names = line.names().filter(|name| !captures.contains_key(name));
            let (read, new): (Vec<_>, Vec<_>) =
                names.partition(|name| temporaries.contains_key(name));
            let inputs: Vec<_> = read.iter().flat_map(|name| &temporaries[name]).copied().collect();
            let op = function.insert(
                Place::Before(old),
                format!("{guard} {assembly}").trim(),
                &inputs,
            )?;
            for result in function.results(op) {
                let register = function.register(result);
                match new.iter().find(|name| any(name) == register) {
                    Some(name) => temporaries.entry(name).or_default().push(result),
                    None => _ = written.insert(register, result),
                }
            }
        }
        for result in function.results(old) {
            if let Some(&new) = written.get(&function.register(result)) {
                function.replace_uses(result, new)?;
            }
        }
        function.erase(old)
    }
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Replace);
