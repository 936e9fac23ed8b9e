//! Measures a pack before Git unpacks it, since a few bytes of delta can stand for gigabytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use flate2::bufread::ZlibDecoder;

use crate::base::limits::{OBJECT_BYTES_MAX, PACK_BYTES_MAX, PACK_OBJECTS_MAX, require};
use crate::base::{Error, ErrorKind};

const OFFSET_DELTA: u64 = 6;
const REFERENCE_DELTA: u64 = 7;

/// Refuses a pack that is past a limit, and rewinds any other.
pub(crate) fn check(pack: &mut File) -> Result<(), Error> {
    let mut reader = BufReader::new(&*pack);
    let [_, _, _, _, _, _, _, _, count @ ..] = bytes::<12>(&mut reader)?;
    let count = u64::from(u32::from_be_bytes(count));
    require(count, PACK_OBJECTS_MAX, "objects in a change")?;
    let mut total = 0;
    for _ in 0..count {
        let header = number(&mut reader)?;
        let (kind, stored) = (header >> 4 & 7, header >> 7 << 4 | header & 15);
        require(stored, OBJECT_BYTES_MAX, "bytes in a file")?;
        match kind {
            OFFSET_DELTA => drop(number(&mut reader)?),
            REFERENCE_DELTA => drop(bytes::<20>(&mut reader)?),
            _ => {}
        }
        let mut content = ZlibDecoder::new(&mut reader).take(stored + 1);
        // A delta starts with the size of its base, and then that of its result.
        let size = match kind {
            OFFSET_DELTA | REFERENCE_DELTA => number(&mut content).and(number(&mut content))?,
            _ => stored,
        };
        require(size, OBJECT_BYTES_MAX, "bytes in a file")?;
        total += size.max(stored);
        require(total, PACK_BYTES_MAX, "bytes in a change")?;
        io::copy(&mut content, &mut io::sink()).map_err(malformed)?;
    }
    pack.rewind().map_err(malformed)
}

/// Seven bits a byte, the lowest first.
fn number(reader: &mut impl Read) -> Result<u64, Error> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let [byte] = bytes(reader)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(malformed(io::ErrorKind::InvalidData.into()))
}

fn bytes<const N: usize>(reader: &mut impl Read) -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes).map_err(malformed)
}

fn malformed(error: io::Error) -> Error {
    ErrorKind::Invalid.error(error)
}
