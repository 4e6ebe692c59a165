//! A TLS connection, to a broker or from a client.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use foreign_types::ForeignTypeRef;
use openssl::ssl::{self, Ssl};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_openssl::SslStream;

use super::error::{OwnCertificate, from_ssl, tls_error};

pub struct TlsStream {
    inner: SslStream<TcpStream>,
    own: OwnCertificate,
    /// It came after bytes that had to be returned first.
    read_error: Option<io::Error>,
}

impl TlsStream {
    pub(super) fn new(ssl: Ssl, socket: TcpStream, own: OwnCertificate) -> io::Result<Self> {
        Ok(Self { inner: SslStream::new(ssl, socket)?, own, read_error: None })
    }

    pub(super) async fn handshake(&mut self) -> io::Result<()> {
        Pin::new(&mut self.inner).do_handshake().await.map_err(|error| from_ssl(&error, self.own))
    }

    pub(super) fn ssl(&self) -> &ssl::SslRef {
        self.inner.ssl()
    }

    pub fn socket(&self) -> &TcpStream {
        self.inner.get_ref()
    }

    /// Waits for the peer's first byte, and leaves it unread.
    pub async fn readable(&mut self) -> io::Result<()> {
        match Pin::new(&mut self.inner).peek(&mut [0]).await {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) => Ok(()),
            Err(error) => Err(from_ssl(&error, self.own)),
        }
    }

    /// The public key of the peer's certificate, in DER.
    pub fn peer_key(&self) -> Option<Vec<u8>> {
        self.ssl().peer_certificate()?.public_key().ok()?.public_key_to_der().ok()
    }

    /// Whether the server asked for a client certificate. Only that request makes it list the
    /// signature algorithms that it accepts.
    #[expect(unsafe_code, reason = "the openssl crate has no way to tell")]
    pub fn was_asked_for_certificate(&self) -> bool {
        use std::{ffi::c_int, ptr::null_mut as null};
        unsafe extern "C" {
            fn SSL_get_sigalgs(
                ssl: *mut openssl_sys::SSL,
                index: c_int,
                sign: *mut c_int,
                hash: *mut c_int,
                sign_and_hash: *mut c_int,
                raw_sign: *mut u8,
                raw_hash: *mut u8,
            ) -> c_int;
        }
        // SAFETY: the SSL is borrowed for the call. With a negative index, the function only
        // counts, and writes through none of the pointers.
        unsafe {
            SSL_get_sigalgs(self.ssl().as_ptr(), -1, null(), null(), null(), null(), null()) > 0
        }
    }

    fn explain(&self, error: io::Error) -> io::Error {
        let ssl = error.get_ref().and_then(|inner| inner.downcast_ref());
        ssl.map(|ssl| from_ssl(ssl, self.own)).unwrap_or(error)
    }
}

impl AsyncRead for TlsStream {
    /// OpenSSL gives one record of 16 KiB at a time. Filling the buffer saves writes further on.
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        while self.read_error.is_none() && buffer.remaining() > 0 {
            let before = buffer.filled().len();
            match Pin::new(&mut self.inner).poll_read(cx, buffer) {
                Poll::Pending if before == start => return Poll::Pending,
                Poll::Ready(Err(error)) => self.read_error = Some(self.explain(error)),
                _ if buffer.filled().len() == before => break,
                _ => {}
            }
        }
        let has_bytes = buffer.filled().len() > start;
        Poll::Ready(self.read_error.take_if(|_| !has_bytes).map_or(Ok(()), Err))
    }
}

impl AsyncWrite for TlsStream {
    /// After `Pending`, the next call must begin with the same bytes.
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let error = match ready!(Pin::new(&mut self.inner).poll_write(cx, bytes)) {
            Ok(count) => return Poll::Ready(Ok(count)),
            Err(error) => self.explain(error),
        };
        // Under TLS 1.3 a client's certificate is refused after its handshake has ended, and the
        // alert that says so may be waiting to be read.
        let alert = match Pin::new(&mut self.inner).poll_peek(cx, &mut [0]) {
            Poll::Ready(Err(alert)) => tls_error(&from_ssl(&alert, self.own)).cloned(),
            _ => None,
        };
        let Some(alert) = alert else { return Poll::Ready(Err(error)) };
        self.read_error = Some(io::Error::other(alert.clone()));
        Poll::Ready(Err(io::Error::other(alert)))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
