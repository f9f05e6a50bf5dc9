//! Tells what a text is, so that the wrong one is named as such and not by its first odd token.

use std::ops::Range;

use sass_common::{Diagnostic, Source};

/// Any format shows what it is within so many lines, comments aside.
const LINES_LOOKED_AT: usize = 64;

/// A kind of text that people take for GPU code to assemble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Plain SASS, for [`Assembly`](crate::Assembly).
    Assembly,
    /// The `sass` dialect, for [`Module`](crate::Module).
    Dialect,
    /// What `cuobjdump`, `nvdisasm` and the other formats of `disasm` print.
    Listing,
    /// MLIR in upstream dialects, as `decompile` prints it.
    UpstreamMlir,
    /// PTX.
    Ptx,
    /// CUDA C++.
    Cuda,
}

/// How a line of each format may start, and no line of another.
const STARTS: [(Format, &[&str]); 6] = [
    (Format::Assembly, &[".sass_version", ".function"]),
    (Format::Dialect, &["sass.func", "\"sass.func\""]),
    (
        Format::Listing,
        &["Function :", "code for sm_", "Fatbin ", ".headerflags", ".elftype", "{\"", "digraph "],
    ),
    (Format::UpstreamMlir, &["gpu.module", "func.func", "llvm.func"]),
    (Format::Ptx, &[".version ", ".address_size", ".visible ", ".entry "]),
    (Format::Cuda, &["#include", "__global__", "__device__", "extern \"C\""]),
];

impl Format {
    /// The format of `text`, if its first lines show it.
    pub fn of(text: &str) -> Option<Self> {
        Some(Self::with_evidence(text)?.0)
    }

    fn with_evidence(text: &str) -> Option<(Self, Range<usize>)> {
        let lines =
            text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
        lines.take(LINES_LOOKED_AT).find_map(|line| {
            STARTS.iter().find_map(|&(format, starts)| {
                let start = starts.iter().find(|start| line.starts_with(**start))?;
                Some((format, span_in(text, &line[..start.trim_end().len()])))
            })
        })
    }

    /// Fails if `source` shows itself to be of another format.
    pub(crate) fn require(self, source: &Source) -> Result<(), Diagnostic> {
        let Some((found, span)) = Self::with_evidence(&source.text).filter(|it| it.0 != self)
        else {
            return Ok(());
        };
        let step = match found {
            Self::Assembly => "end its name in .sass, and give it to `assemble`",
            Self::Dialect => "end its name in .mlir",
            Self::Listing => "print the code with `sass2mlir disasm --format asm`",
            Self::UpstreamMlir => "lift the code with `sass2mlir harvest`",
            Self::Ptx => "compile it with ptxas, then use `sass2mlir disasm --format asm`",
            Self::Cuda => "compile it with nvcc, then use `sass2mlir disasm --format asm`",
        };
        Err(source
            .error(span, format_args!("this is {}, not {}; {step}", found.noun(), self.noun())))
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Assembly => "SASS assembly",
            Self::Dialect => "the sass dialect of MLIR",
            Self::Listing => "a disassembler's listing",
            Self::UpstreamMlir => "MLIR in upstream dialects",
            Self::Ptx => "PTX",
            Self::Cuda => "CUDA C++",
        }
    }
}

/// Where `part`, which is a slice of `text`, stands in it.
pub fn span_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
