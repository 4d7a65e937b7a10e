//! Protobuf's wire format, for messages whose fields are known only at run time.

use prost::encoding::{WireType, decode_key, decode_varint, encode_varint, encoded_len_varint};

use super::{Malformed, malformed};

#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Wire<'a> {
    pub fn number(self) -> Result<i64, Malformed> {
        match self {
            Wire::Number(number) => Ok(number.cast_signed()),
            Wire::Bytes(_) => Err(malformed("expected a number")),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Wire::Bytes(bytes) => Ok(bytes),
            Wire::Number(_) => Err(malformed("expected bytes")),
        }
    }

    /// Go's strings may hold any bytes. Its JSON replaces the bad ones too.
    pub fn text(self) -> Result<String, Malformed> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// The field `tag` of this message.
    pub fn get(self, tag: u32) -> Result<Option<Wire<'a>>, Malformed> {
        let (mut rest, mut found) = (self.bytes()?, None);
        while let Some((number, value)) = next_field(&mut rest)? {
            found = if number == tag { Some(value) } else { found };
        }
        Ok(found)
    }
}

pub fn next_field<'a>(message: &mut &'a [u8]) -> Result<Option<(u32, Wire<'a>)>, Malformed> {
    if message.is_empty() {
        return Ok(None);
    }
    let (tag, wire_type) = decode_key(message).map_err(malformed)?;
    let length = match wire_type {
        WireType::Varint => return Ok(Some((tag, Wire::Number(decode_varint(message).map_err(malformed)?)))),
        WireType::LengthDelimited => usize::try_from(decode_varint(message).map_err(malformed)?).map_err(malformed)?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => return Err(malformed("groups are not supported")),
    };
    let bytes = message.split_off(..length).ok_or_else(|| malformed("a field runs past the end"))?;
    Ok(Some((tag, Wire::Bytes(bytes))))
}

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn number(&mut self, tag: u32, number: i64) {
        self.key(tag, WireType::Varint);
        self.varint(number.cast_unsigned());
    }

    pub fn double(&mut self, tag: u32, number: f64) {
        self.key(tag, WireType::SixtyFourBit);
        self.0.extend(number.to_le_bytes());
    }

    pub fn bytes(&mut self, tag: u32, bytes: impl AsRef<[u8]>) {
        self.announce(tag, bytes.as_ref().len());
        self.0.extend_from_slice(bytes.as_ref());
    }

    /// Says that so many bytes follow.
    pub fn announce(&mut self, tag: u32, length: usize) {
        self.key(tag, WireType::LengthDelimited);
        self.varint(length as u64);
    }

    fn key(&mut self, tag: u32, wire_type: WireType) {
        self.varint(u64::from(tag) << 3 | wire_type as u64);
    }

    #[inline]
    fn varint(&mut self, number: u64) {
        if number < 0x80 { self.0.push(number as u8) } else { encode_varint(number, &mut self.0) }
    }

    pub fn message<T>(&mut self, tag: u32, write: impl FnOnce(&mut Writer) -> T) -> T {
        self.key(tag, WireType::LengthDelimited);
        // The length is known only afterwards. Most take one byte, and the content makes room for a longer one.
        let at = self.0.len();
        self.0.push(0);
        let outcome = write(self);
        let (end, length) = (self.0.len(), (self.0.len() - at - 1) as u64);
        match encoded_len_varint(length) {
            1 => self.0[at] = length as u8,
            width => {
                self.0.resize(end + width - 1, 0);
                self.0.copy_within(at + 1..end, at + width);
                encode_varint(length, &mut &mut self.0[at..]);
            }
        }
        outcome
    }

    /// Writes inside one message for each of `tags`.
    pub fn nested<T>(&mut self, tags: &[u32], write: impl FnOnce(&mut Writer) -> T) -> T {
        match tags.split_first() {
            Some((&outer, inner)) => self.message(outer, |out| out.nested(inner, write)),
            None => write(self),
        }
    }
}
