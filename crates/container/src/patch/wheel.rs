//! Repacks zips, and keeps a wheel's `RECORD` true.

use std::{
    collections::HashMap,
    io::{BufRead, Write},
    ops::Range,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::{
    Limits,
    blob::Blob,
    formats::zip::{self, Member},
    limits::Budget,
    problem::{Problem, Result},
};

/// A copy of `archive` with new contents for the members that are stored at some ranges.
pub(super) fn rebuild(archive: &Blob, parts: &[(Range<u64>, Blob)]) -> Result<Blob> {
    let mut new: HashMap<_, _> = parts.iter().cloned().collect();
    let mut members = Vec::new();
    zip::for_each_member(archive, |member| {
        let contents = new.remove(&member.data);
        members.push((member, contents));
        Ok(())
    })?;
    if !new.is_empty() {
        return Err(Problem::Damaged("it holds GPU code that its directory does not list".into()));
    }
    let is_signature = |it| [".jws", ".p7s"].into_iter().any(|end| is_record(it, end));
    if members.iter().any(|(member, _)| is_signature(member)) {
        return Err(Problem::Unsupported("the wheel is signed, and would not verify".into()));
    }
    let mut sums = HashMap::new();
    for (member, contents) in &members {
        if let Some(contents) = contents {
            sums.insert(member.name.clone(), hash_and_size(contents)?);
        }
    }
    let budget = Budget::new(Limits::default(), archive.len());
    for (member, contents) in members.iter_mut().filter(|(member, _)| is_record(member, "")) {
        let packed = member.packed(archive)?;
        Limits::check_image(packed.size.unwrap_or(0))?;
        let (record, damage) = packed.unpack(&budget)?;
        damage.map_or(Ok(()), Err)?;
        *contents = Some(update(&record.read_all()?, &sums)?.into());
    }
    super::zip::rebuild(archive, &members)
}

/// Whether `member` is the wheel's own `RECORD` with `suffix`, and not a vendored package's.
fn is_record(member: &Member, suffix: &str) -> bool {
    let folder = member.name.strip_suffix(format!(".dist-info/RECORD{suffix}").as_bytes());
    folder.is_some_and(|folder| !folder.contains(&b'/'))
}

/// The last two fields of a row.
fn hash_and_size(contents: &Blob) -> Result<String> {
    let (mut reader, mut hasher) = (contents.reader(), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let len = chunk.len();
        reader.consume(len);
    }
    Ok(format!("sha256={},{}", URL_SAFE_NO_PAD.encode(hasher.finalize()), contents.len()))
}

/// `record` with new `sums` for some paths. Every other byte stays.
fn update(record: &[u8], sums: &HashMap<Vec<u8>, String>) -> Result<Vec<u8>> {
    let mut updated = Vec::new();
    for line in record.split_inclusive(|&byte| byte == b'\n') {
        let row = line.trim_ascii_end();
        // Only the path can hold a comma.
        let field = row.rsplitn(3, |&byte| byte == b',').nth(2).unwrap_or_default();
        match sums.get(&unquote(field)) {
            Some(sum) => {
                updated.extend(field);
                write!(updated, ",{sum}")?;
                updated.extend(&line[row.len()..]);
            }
            None => updated.extend(line),
        }
    }
    Ok(updated)
}

fn unquote(field: &[u8]) -> Vec<u8> {
    match field {
        [b'"', inner @ .., b'"'] => String::from_utf8_lossy(inner).replace("\"\"", "\"").into(),
        plain => plain.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_rows_of_changed_files_change() {
        let sum = hash_and_size(&b"abc".to_vec().into()).unwrap();
        assert_eq!(sum, "sha256=ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0,3");
        let sums = HashMap::from([(b"a,\"b.so".to_vec(), "new,1".to_owned())]);
        let record = b"x.py,old,2\r\n\"a,\"\"b.so\",old,9\r\nRECORD,,";
        let expected = b"x.py,old,2\r\n\"a,\"\"b.so\",new,1\r\nRECORD,,";
        assert_eq!(update(record, &sums).unwrap(), expected);
    }
}
