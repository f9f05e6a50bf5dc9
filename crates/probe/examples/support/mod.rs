//! Visits all machine code in some files and folders.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use sass_common::Sm;
use sass_container::{Found, ImageKind, Input, Walk};
use sass_cubin::Cubin;
use sass_isa::{Catalog, CatalogError, Table};

/// Tallies the code of each function that has a table, on all cores, and adds the tallies up for
/// each architecture. Code that is too old for any table is left out.
pub fn tally<T: Default + Send>(
    paths: impl Iterator<Item = PathBuf>,
    visit: impl Fn(&mut T, &Table, &[u8]) + Sync,
    add: impl Fn(&mut T, T) + Sync,
) -> Result<BTreeMap<Sm, T>> {
    let oldest = Catalog::builtin().targets()[0];
    let of_image = |mut tallies: BTreeMap<Sm, T>, found: Found| {
        let image = found?;
        if image.kind == ImageKind::Cubin {
            let bytes = image.load()?;
            let cubin = Cubin::parse(&bytes)?;
            let sm = Sm::new(cubin.sm().number);
            let table = match Catalog::builtin().table(sm) {
                Err(CatalogError::Unsupported(_)) if sm < oldest => return Ok(tallies),
                table => table?,
            };
            let tally = tallies.entry(sm).or_default();
            cubin.functions().for_each(|function| visit(tally, table, function.code()));
        }
        anyhow::Ok(tallies)
    };
    let is_recent =
        |found: &Found| !matches!(found, Ok(image) if image.sm.is_some_and(|sm| sm < oldest));
    let images: Vec<_> =
        Walk::default().iter(paths.map(Input::Path).collect()).filter(is_recent).collect();
    images.into_par_iter().try_fold(BTreeMap::new, of_image).try_reduce(
        BTreeMap::new,
        |mut all, more| {
            more.into_iter().for_each(|(sm, tally)| add(all.entry(sm).or_default(), tally));
            Ok(all)
        },
    )
}
