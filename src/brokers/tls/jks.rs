//! Java's own keystore format: a list of entries, and then a SHA-1 digest keyed with the password.
//!
//! The crates for it need the password, which a truststore may lack, and allocate whatever a length
//! in the file says.

use openssl::sha::Sha1;

use super::cursor::Cursor;

const JKS: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];
/// The same layout, with keys in another encryption.
const JCEKS: [u8; 4] = [0xCE; 4];

const KEY_ENTRY: usize = 1;
const CERTIFICATE_ENTRY: usize = 2;
const DIGEST_LEN: usize = 20;

/// The format mixes these words into its digest.
const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";

pub struct Entry<'a> {
    /// For [`decrypt`].
    pub key: Option<&'a [u8]>,
    /// In DER.
    pub chain: Vec<&'a [u8]>,
}

pub fn is_keystore(bytes: &[u8]) -> bool {
    bytes.starts_with(&JKS) || bytes.starts_with(&JCEKS)
}

/// As in Java, the digest is checked only if there is a password.
pub fn entries<'a>(
    bytes: &'a [u8],
    password: Option<&str>,
) -> Result<Vec<Entry<'a>>, &'static str> {
    let (body, digest) = bytes.split_last_chunk::<DIGEST_LEN>().ok_or("it is damaged")?;
    if password.is_some_and(|password| keyed_digest(password, &[DIGEST_SALT, body]) != *digest) {
        return Err("its password is wrong, or it is damaged");
    }
    let entries = Cursor(body).entries();
    if bytes.starts_with(&JCEKS)
        && entries.as_ref().is_none_or(|all| all.iter().any(|it| it.key.is_some()))
    {
        return Err(
            "it has keys in JCEKS; convert it with `keytool -importkeystore -deststoretype PKCS12`",
        );
    }
    entries.ok_or("it is damaged")
}

/// The key in PKCS#8, if the password is right. It lies between a salt and a digest, XORed with a
/// chain of digests that begins at the salt.
pub fn decrypt(protected: &[u8], password: &str) -> Option<Vec<u8>> {
    let mut info = Cursor(Cursor(protected).der_value()?);
    let (_algorithm, data) = (info.der_value()?, info.der_value()?);
    let (salt, rest) = data.split_first_chunk::<DIGEST_LEN>()?;
    let (encrypted, check) = rest.split_last_chunk::<DIGEST_LEN>()?;
    let blocks = std::iter::successors(Some(*salt), |block| Some(keyed_digest(password, &[block])));
    let key: Vec<_> = encrypted.iter().zip(blocks.skip(1).flatten()).map(|(a, b)| a ^ b).collect();
    (keyed_digest(password, &[&key]) == *check).then_some(key)
}

fn keyed_digest(password: &str, parts: &[&[u8]]) -> [u8; DIGEST_LEN] {
    let mut digest = Sha1::new();
    password.encode_utf16().for_each(|unit| digest.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| digest.update(part));
    digest.finish()
}

impl<'a> Cursor<'a> {
    fn der_value(&mut self) -> Option<&'a [u8]> {
        match (self.take(1)?, self.number(1)?) {
            (_, short @ ..0x80) => self.take(short),
            (_, long) => self.field(long - 0x80),
        }
    }

    fn entries(mut self) -> Option<Vec<Entry<'a>>> {
        let (_magic, version, count) = (self.take(4)?, self.number(4)?, self.number(4)?);
        (0..count).map(|_| self.entry(version)).collect()
    }

    fn entry(&mut self, version: usize) -> Option<Entry<'a>> {
        let (kind, _alias, _created) = (self.number(4)?, self.field(2)?, self.take(8)?);
        let (key, certificates) = match kind {
            KEY_ENTRY => (Some(self.field(4)?), self.number(4)?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return None,
        };
        let certificate = |_| {
            if version > 1 {
                let _type = self.field(2)?;
            }
            self.field(4)
        };
        Some(Entry { key, chain: (0..certificates).map(certificate).collect::<Option<_>>()? })
    }
}
