//! Recognizes GPU code that will never be SASS in the file, so that a report can say that it is there.

use std::io;

use memchr::{memchr, memmem};
use sass_container::OpenFile;
use sass_cubin::Header;
use serde::Serialize;

/// A kind of file with GPU code that a scan of SASS cannot judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum UnjudgedKind {
    /// Kernels in Triton or Gluon.
    TritonSource,
    /// Kernels in CUDA C++ or HIP, also inside the strings of another language.
    CudaSource,
    /// Kernels in Numba, CuTe, cuTile, Warp, TileLang or Pallas.
    PythonKernelSource,
    /// Kernels in OpenCL C.
    OpenclSource,
    /// A code object, an offload bundle or bitcode for AMD's GPUs, or a binary that holds some.
    AmdCode,
    /// A SPIR-V module.
    SpirV,
}

use UnjudgedKind::*;

/// Words that define a kernel. A text is of the first kind whose words it has.
const SOURCES: [(UnjudgedKind, &[&str]); 4] = [
    (TritonSource, &["@triton.jit", "@gluon.jit"]),
    (
        PythonKernelSource,
        &[
            "@cuda.jit",
            "@numba.cuda.jit",
            "@cute.kernel",
            "@ct.kernel",
            "@wp.kernel",
            "@tilelang.jit",
            "pallas_call(",
        ],
    ),
    (CudaSource, &["__global__ ", "__global__\n", "__global__\r", "__global__\t"]),
    (OpenclSource, &["__kernel void"]),
];

/// How much of a file tells whether it is text.
const HEAD: usize = 512;
/// How much of a text or of bitcode is searched.
const SEARCHED: usize = 16 << 20;

impl UnjudgedKind {
    /// The kind of `file`, told by its content.
    pub(crate) fn of(file: &OpenFile) -> io::Result<Option<Self>> {
        const EM_AMDGPU: &[u8] = &224_u16.to_le_bytes();
        let head = file.head(HEAD)?;
        let amd_if = |is_amd: bool| is_amd.then_some(AmdCode);
        Ok(match &*head {
            // A cubin has thousands of sections, and none for AMD.
            head if Header::sniff(head).is_some() => None,
            [0x7f, b'E', b'L', b'F', ..] => {
                amd_if(head.get(18..20) == Some(EM_AMDGPU) || file.has_section(".hip_fatbin"))
            }
            [b'C', b'C', b'O', b'B', 1..=3, 0, ..] => Some(AmdCode),
            [b'B', b'C', 0xc0, 0xde, ..] => amd_if(has(&file.head(SEARCHED)?, "amdgcn-amd-")),
            [0x03, 0x02, 0x23, 0x07, ..] => Some(SpirV),
            head if head.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") => amd_if(has(head, "amdgcn")),
            head if memchr(0, head).is_none() => Self::of_text(&file.head(SEARCHED)?),
            _ => None,
        })
    }

    fn of_text(text: &[u8]) -> Option<Self> {
        let mut sources = SOURCES.iter();
        sources.find(|(_, words)| words.iter().any(|word| has(text, word))).map(|&(kind, _)| kind)
    }

    /// What people call one such file.
    pub fn noun(self) -> &'static str {
        match self {
            TritonSource => "Triton source",
            CudaSource => "CUDA source",
            PythonKernelSource => "Python kernel source",
            OpenclSource => "OpenCL source",
            AmdCode => "AMD code object",
            SpirV => "SPIR-V module",
        }
    }

    /// Whether it is compiled for NVIDIA's GPUs through CUDA's driver, where `intercept` sees it.
    pub(crate) fn reaches_intercept(self) -> bool {
        matches!(self, TritonSource | CudaSource | PythonKernelSource)
    }
}

fn has(bytes: &[u8], word: &str) -> bool {
    memmem::find(bytes, word.as_bytes()).is_some()
}
