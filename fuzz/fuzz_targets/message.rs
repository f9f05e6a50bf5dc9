//! A message between the shim and the command is written as the bytes that it was read from.
#![no_main]

use sass_protocol::{Answer, Notice, Order, Wire};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    echo::<Notice>(bytes);
    echo::<Order>(bytes);
    echo::<Answer>(bytes);
});

fn echo<T: Wire>(bytes: &[u8]) {
    let (mut rest, mut written) = (bytes, Vec::new());
    if let Ok(message) = T::read_from(&mut rest) {
        message.write_to(&mut written).unwrap();
        assert_eq!(written, bytes[..bytes.len() - rest.len()]);
    }
}
