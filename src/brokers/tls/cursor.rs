//! A reader for the binary formats of keystores and of TLS.

/// Reads big-endian numbers and the fields that they measure. `None` is the end of the bytes.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their length.
    pub fn field(&mut self, length_width: usize) -> Option<&'a [u8]> {
        let length = self.number(length_width)?;
        self.take(length)
    }
}
