//! Turns the bytes of a file into plain text with `\n` line ends, keeping the line numbers.

use super::Remark;

const PACKED: [(&[u8], &str); 4] =
    [(b"\x1f\x8b", "gzip"), (b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"PK\x03\x04", "zip")];

pub fn decode(bytes: Vec<u8>) -> Result<String, Remark> {
    if let Some((_, packer)) = PACKED.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(Remark::new(1, format!("this is a {packer} file: unpack it first")));
    }
    let mut text = match bytes.as_slice() {
        // PowerShell's redirection writes UTF-16.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    };
    // Joining files leaves byte-order marks in the middle, and a crash can leave a block of zeros.
    for litter in ['\u{feff}', '\0', '\x1a'] {
        if text.contains(litter) {
            text = text.replace(litter, "");
        }
    }
    if text.contains('\r') {
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units: Vec<u16> = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
    String::from_utf16_lossy(&units)
}
