//! The text target: whatever a file holds, reading it gives an error or a program, and never a panic.

use arbitrary::Unstructured;
use memssa::{Level, Options};
use memssa_clif::ClifFile;
use memssa_clif::disk::decode;

/// Pieces that a file or a fact is likely to trip over.
const SPLINTERS: &[&str] = &[
    "\n",
    "\r\n",
    "\t",
    " ",
    ",",
    "(",
    ")",
    "{",
    "}",
    ";",
    "-",
    "+",
    "%",
    "\"",
    "\u{feff}",
    "é",
    "0",
    "7",
    "4000000000",
    "0x",
    "v",
    "block",
    "ss",
    "fn",
    "sig",
    "gv",
    "region",
    "u0:",
    "function ",
    "; memssa: ",
    "; memssa: function ",
    "; memssa: module ",
    "; memssa: %f1 ",
    "; memssa: fn0 ",
    "; memssa: region1 ",
    " pure",
    " only-reads",
    " only-regions(",
    " does-not-keep(",
    " volatile",
    " exposed",
    " returns-twice",
    "target ",
    "target aarch64\n",
    "set opt_level=speed\n",
    "test opt\n",
    " notrap",
    " readonly",
    " big",
    ".i8",
    ".i128",
    ".f32x4",
    " -> ",
    " cold",
];

/// Damages valid text in a few places.
pub fn damage(text: String, input: &mut Unstructured<'_>) -> arbitrary::Result<Vec<u8>> {
    let mut bytes = text.into_bytes();
    for _ in 0..input.int_in_range(0..=3)? {
        // Declarations and facts come first, and are fewer than instructions.
        let at = input.choose_index(bytes.len())?.min(input.choose_index(bytes.len())?);
        let line_end = at + bytes[at..].iter().take_while(|&&byte| byte != b'\n').count();
        match input.int_in_range(0..=7)? {
            0 => bytes[at] = input.arbitrary()?,
            1 => drop(bytes.drain(at..line_end.min(at + input.int_in_range(1..=40)?))),
            2 => bytes.truncate(at + 1),
            3 | 4 => drop(bytes.splice(at..at, input.choose(SPLINTERS)?.bytes())),
            5 => {
                let digit = bytes[at..].iter_mut().find(|byte| byte.is_ascii_digit());
                digit
                    .into_iter()
                    .try_for_each(|d| input.int_in_range(b'0'..=b'9').map(|new| *d = new))?;
            }
            _ => {
                let words = [*input.choose(SPLINTERS)?, *input.choose(SPLINTERS)?].concat();
                bytes.splice(line_end..line_end, words.into_bytes());
            }
        }
    }
    Ok(bytes)
}

/// Reads `bytes` as a file. If it is valid, it must optimise, and read back the same once written.
pub fn read(bytes: &[u8], level: Level) -> Result<(), String> {
    let Ok(mut file) = decode(bytes).and_then(|text| ClifFile::parse("input", &text)) else {
        return Ok(());
    };
    let Ok(isa) = file.isa(None).and_then(|isa| file.verify(&*isa).map(|()| isa)) else {
        return Ok(());
    };
    if let Ok(text) = file.write() {
        let again = ClifFile::parse("output", &text).and_then(|file| file.write());
        if again.map_err(|error| format!("what was written does not read back: {error}"))? != text {
            return Err("what was written reads back as something else".to_string());
        }
    }
    match file.optimize(&*isa, &Options::default().with_level(level).with_self_checks(true)) {
        Err(error) if error.cause.contains("bug in memssa") => Err(error.to_string()),
        _ => Ok(()),
    }
}
