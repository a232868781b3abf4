//! The connections that ureq lacks: TLS with a server name of the user's choice, and Unix sockets.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, TcpConnector, Transport, TransportAdapter,
};

use super::endpoint::{Endpoint, Route};
use super::tls::Tls;

/// Connects straight to the endpoint. It knows no proxy, so no other host ever sees the token.
pub(super) struct Direct(pub(super) Arc<Endpoint>);

impl Debug for Direct {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.address)
    }
}

impl Connector for Direct {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails<'_>, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        let tcp = || TcpConnector::default().connect(details, None::<()>)?.ok_or(Error::ConnectionFailed);
        Ok(Some(match &self.0.route {
            Route::Tcp => Box::new(tcp()?),
            Route::Tls(tls) => secure(tls, Box::new(tcp()?), details)?,
            Route::Unix(path) => unix(path, details)?,
        }))
    }
}

trait Socket: Read + Write + Send + Sync + 'static {
    fn set_timeout(&mut self, timeout: NextTimeout) -> io::Result<()>;
    fn is_reusable(&mut self) -> bool;
    fn is_tls(&self) -> bool;
}

struct Buffered<S>(S, LazyBuffers);

fn buffered(socket: impl Socket, details: &ConnectionDetails<'_>) -> Box<dyn Transport> {
    let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
    Box::new(Buffered(socket, buffers))
}

impl<S> Debug for Buffered<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(std::any::type_name::<S>())
    }
}

impl<S: Socket> Transport for Buffered<S> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.1
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.0.set_timeout(timeout)?;
        Ok(self.0.write_all(&self.1.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.0.set_timeout(timeout)?;
        let amount = self.0.read(self.1.input_append_buf())?;
        self.1.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.0.is_reusable()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}

fn secure(tls: &Tls, tcp: Box<dyn Transport>, details: &ConnectionDetails<'_>) -> Result<Box<dyn Transport>, Error> {
    let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let name = tls.server_name.clone().map_or_else(|| ServerName::try_from(host), Ok).map_err(io::Error::other)?;
    let connection = ClientConnection::new(tls.config.clone(), name).map_err(io::Error::other)?;
    let mut stream = StreamOwned::new(connection, TransportAdapter::new(tcp, details.current_time.clone()));
    stream.set_timeout(details.timeout)?;
    stream.conn.complete_io(&mut stream.sock)?;
    Ok(buffered(stream, details))
}

impl Socket for StreamOwned<ClientConnection, TransportAdapter> {
    fn set_timeout(&mut self, timeout: NextTimeout) -> io::Result<()> {
        self.sock.set_timeout(timeout);
        Ok(())
    }

    fn is_reusable(&mut self) -> bool {
        self.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

#[cfg(unix)]
fn unix(path: &Path, details: &ConnectionDetails<'_>) -> Result<Box<dyn Transport>, Error> {
    use std::os::unix::net::UnixStream;

    use ureq::unversioned::transport::ShutdownHandle;

    struct Closer(UnixStream);
    struct Unix(Arc<Closer>);

    impl ShutdownHandle for Closer {
        fn shutdown(&self) {
            self.0.shutdown(std::net::Shutdown::Both).ok();
        }
    }

    impl Read for Unix {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            (&self.0.0).read(out)
        }
    }

    impl Write for Unix {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            (&self.0.0).write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Socket for Unix {
        fn set_timeout(&mut self, timeout: NextTimeout) -> io::Result<()> {
            self.0.0.set_read_timeout(timeout.for_read().not_zero().map(|limit| *limit))
        }

        fn is_reusable(&mut self) -> bool {
            false
        }

        fn is_tls(&self) -> bool {
            false
        }
    }

    let socket = Arc::new(Closer(UnixStream::connect(path)?));
    (details.register_shutdown)(Arc::downgrade(&socket) as _)?;
    Ok(buffered(Unix(socket), details))
}

#[cfg(not(unix))]
fn unix(_: &Path, _: &ConnectionDetails<'_>) -> Result<Box<dyn Transport>, Error> {
    Err(io::Error::from(io::ErrorKind::Unsupported).into())
}
