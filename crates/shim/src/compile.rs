//! Turns PTX and LTO IR into a cubin with the driver's linker, so that the cubin can be judged.

use std::{
    ffi::{c_uint, c_void},
    ptr, slice,
};

use crate::{
    gpus,
    image::Given,
    protocol::{LinkerInput, NO_BINARY_FOR_GPU, Status},
    real::{self, get},
};

const FALLBACK_STRATEGY: c_uint = 10;
const PREFER_PTX: c_uint = 0;
const GLOBAL_SYMBOLS: [c_uint; 3] = [17, 18, 19];
const LINK_TIME_OPTIMIZATION: c_uint = 20;
const INPUT_PTX: c_uint = 1;
const INPUT_FATBINARY: c_uint = 2;

/// The program's JIT options. The driver writes log sizes and timings back into `values`.
#[derive(Clone, Copy, Default)]
pub struct JitOptions {
    pub count: c_uint,
    pub keys: *mut c_uint,
    pub values: *mut *mut c_void,
}

/// A selection of [`JitOptions`], with the index that each had.
pub struct Selected {
    indices: Vec<usize>,
    keys: Vec<c_uint>,
    values: Vec<*mut c_void>,
}

impl JitOptions {
    /// # Safety
    /// The options are those of a load call that has not yet returned.
    unsafe fn select(self, wanted: impl Fn(c_uint) -> bool) -> Selected {
        let count = if self.keys.is_null() || self.values.is_null() { 0 } else { self.count };
        // SAFETY: both arrays have `count` items.
        let option = |index| unsafe { (index, *self.keys.add(index), *self.values.add(index)) };
        let options = (0..count as usize).map(option).filter(|&(_, key, _)| wanted(key));
        let (indices, keys, values) = options.collect();
        Selected { indices, keys, values }
    }

    /// Whether they ask for PTX to be compiled unless a cubin was built for this very GPU.
    ///
    /// # Safety
    /// As for [`Self::select`].
    pub unsafe fn prefer_ptx(self) -> bool {
        // SAFETY: passed on.
        let strategies = unsafe { self.select(|key| key == FALLBACK_STRATEGY) };
        strategies.values.last().is_some_and(|value| value.addr() as c_uint == PREFER_PTX)
    }

    /// Gives the program what the linker wrote into `used`, which came from these options.
    ///
    /// # Safety
    /// As for [`Self::select`].
    pub unsafe fn write_back(self, used: &Selected) {
        for (&index, &value) in used.indices.iter().zip(&used.values) {
            // SAFETY: the index came from this array. Only outputs differ, and those are writable.
            unsafe {
                if *self.values.add(index) != value {
                    *self.values.add(index) = value;
                }
            }
        }
    }

    /// The options that still apply once the code is compiled. The others have had their effect,
    /// and a second use would overwrite the linker's logs.
    ///
    /// # Safety
    /// As for [`Self::select`].
    pub unsafe fn for_compiled_code(self) -> Selected {
        // SAFETY: passed on.
        unsafe { self.select(|key| GLOBAL_SYMBOLS.contains(&key)) }
    }
}

impl Selected {
    pub fn as_options(&mut self) -> JitOptions {
        if self.keys.is_empty() {
            return JitOptions::default();
        }
        let count = self.keys.len() as c_uint;
        JitOptions { count, keys: self.keys.as_mut_ptr(), values: self.values.as_mut_ptr() }
    }
}

/// The cubin that the driver makes of `input` for a GPU of SM `gpu`, and the options as the linker
/// left them.
///
/// `options` stay as they are: a log's size goes in as the buffer's and comes out as the text's, and
/// the next compilation or the load needs the buffer's again.
///
/// # Safety
/// `options` are those of a load call that has not yet returned.
pub unsafe fn compile(
    gpu: Option<u16>,
    input: &LinkerInput,
    given: &Given,
    options: JitOptions,
) -> (Result<Vec<u8>, Status>, Selected) {
    let for_linker = |key| key != FALLBACK_STRATEGY && !GLOBAL_SYMBOLS.contains(&key);
    // SAFETY: passed on.
    let mut selected = unsafe { options.select(for_linker) };
    let terminated;
    let (kind, pieces) = match input {
        LinkerInput::Ptx { text } => {
            terminated = [text, &b"\0"[..]].concat();
            (INPUT_PTX, vec![&terminated[..]])
        }
        LinkerInput::Prelinked => (INPUT_FATBINARY, given.prelinked.clone()),
        LinkerInput::Fatbin { bytes, lto } => {
            if *lto && !selected.keys.contains(&LINK_TIME_OPTIMIZATION) {
                selected.keys.push(LINK_TIME_OPTIMIZATION);
                selected.values.push(ptr::without_provenance_mut(1));
            }
            (INPUT_FATBINARY, vec![&bytes[..]])
        }
    };
    // SAFETY: the values are the program's, and `selected` outlives the linker.
    let mut work = || unsafe { link(kind, &pieces, selected.as_options()) };
    let cubin = match gpu {
        Some(_) => gpus::in_context(|device| gpus::sm(device) == gpu, work),
        None => work(),
    };
    (cubin, selected)
}

/// # Safety
/// `options` are valid until this returns.
unsafe fn link(kind: c_uint, pieces: &[&[u8]], options: JitOptions) -> Result<Vec<u8>, Status> {
    let JitOptions { count, keys, values } = options;
    // SAFETY: passed on.
    let linker = get(|it| unsafe { real::cuLinkCreate_v2(count, keys, values, it) })?;
    let add = |piece: &&[u8]| {
        let (name, no_keys, no_values) = (c"image".as_ptr(), ptr::null_mut(), ptr::null_mut());
        let (data, size) = (piece.as_ptr(), piece.len());
        // SAFETY: the data is a slice, the name is terminated, and there are no options.
        unsafe { real::cuLinkAddData_v2(linker, kind, data, size, name, 0, no_keys, no_values) }
    };
    let cubin = pieces.iter().try_for_each(add).and_then(|()| {
        let mut size = 0;
        let start = get(|it| real::cuLinkComplete(linker, it, &mut size))?;
        if start.is_null() {
            return Err(NO_BINARY_FOR_GPU);
        }
        // SAFETY: the linker owns these bytes until it is destroyed.
        Ok(unsafe { slice::from_raw_parts(start, size) }.to_vec())
    });
    let _ = real::cuLinkDestroy(linker);
    cubin
}
