//! The pieces in which an agent sends a frame without its records.
//!
//! A piece is a length (2 bytes), that many bytes of the frame, and how many bytes of records were
//! left out after them (4). With the length's top bit set, it is a sequel: a batch of magic 2 that
//! goes on where the piece before it, a batch's header, ends. Its other 15 bits are then the batch's
//! length. They are followed, in 2 bytes each, by the last offset's delta, by how many milliseconds
//! later than the previous batch it begins (signed), and by how many it spans.

use bytes::{Buf, BufMut};

use crate::protocol::wire::batch_header::{
    FIRST_TIME, HEADER_LEN, LAST_DELTA, LENGTH, MAX_TIME, OFFSET, PREFIX_LEN, RECORDS,
};

const SEQUEL: u16 = 1 << 15;

pub struct Pieces<'a> {
    rest: &'a [u8],
    /// The last piece, if it has a header's size.
    header: Option<[u8; HEADER_LEN]>,
}

impl<'a> Pieces<'a> {
    pub fn of(body: &'a [u8]) -> Self {
        Self { rest: body, header: None }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next bytes of the frame, and how many were left out after them. `None` if it is malformed.
    pub fn take(&mut self) -> Option<(&[u8], usize)> {
        let length = self.rest.try_get_u16().ok()?;
        if length & SEQUEL != 0 {
            return self.sequel(length & !SEQUEL);
        }
        let kept = self.rest.split_off(..length.into())?;
        self.header = kept.try_into().ok();
        Some((kept, self.rest.try_get_u32().ok()? as usize))
    }

    /// The producer's fields stay those of the batch before. They matter only in transactions.
    fn sequel(&mut self, length: u16) -> Option<(&[u8], usize)> {
        let last_delta = i32::from(self.rest.try_get_u16().ok()?);
        let (later, span) = (self.rest.try_get_i16().ok()?, self.rest.try_get_u16().ok()?);
        let omitted = usize::from(length).checked_sub(HEADER_LEN - PREFIX_LEN)?;
        let header = self.header.as_mut()?;
        let offsets = i64::from((&header[LAST_DELTA..]).get_i32()) + 1;
        let offset = (&header[OFFSET..]).get_i64().wrapping_add(offsets);
        let first_time = (&header[FIRST_TIME..]).get_i64().wrapping_add(later.into());

        (&mut header[OFFSET..]).put_i64(offset);
        (&mut header[LENGTH..]).put_i32(length.into());
        (&mut header[LAST_DELTA..]).put_i32(last_delta);
        (&mut header[FIRST_TIME..]).put_i64(first_time);
        (&mut header[MAX_TIME..]).put_i64(first_time.wrapping_add(span.into()));
        (&mut header[RECORDS..]).put_i32(last_delta + 1);
        Some((header, omitted))
    }
}
