//! One link to another member: frames, and requests with their responses.

use std::io;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use treering_format::Malformed;
use treering_format::quorum::{Hello, Refusal, Request, Response};

use super::network::Stream;

const MAX_HELLO: usize = 64 << 10;
/// Above the largest entry, and the answers to the most that is forwarded at once.
const MAX_FRAME: usize = 128 << 20;

/// Why a member could not be asked, or did not do as it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum LinkError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it does not answer")]
    Silent,
    #[error("it cannot be understood: {0}")]
    Malformed(#[from] Malformed),
    #[error("its certificate does not name a member's host")]
    Unnamed,
    #[error("it belongs to another cluster")]
    OtherCluster,
    #[error("it has not joined a cluster")]
    NoCluster,
    #[error("another member answers at its address")]
    OtherMember,
    #[error("it has been emptied")]
    Emptied,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl LinkError {
    pub(super) const UNEXPECTED: Self =
        Self::Malformed(Malformed::Invalid("a response is out of place"));

    /// Whether it shows that the member which was wanted is no longer there. Silence does not.
    pub(super) fn is_news(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        match self {
            Self::Io(error) => matches!(
                error.kind(),
                ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
            ),
            _ => matches!(self, Self::Emptied | Self::NoCluster),
        }
    }

    /// Whether it is a mistake in the setup, and not just a member being away.
    pub(super) fn needs_operator(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() == io::ErrorKind::InvalidData,
            Self::Refused(refusal) => matches!(refusal, Refusal::NotAMember | Refusal::Snapshot(_)),
            _ => matches!(
                self,
                Self::Malformed(_) | Self::Unnamed | Self::OtherCluster | Self::OtherMember
            ),
        }
    }
}

pub(super) struct Link {
    pub frames: Framed<Stream, LengthDelimitedCodec>,
    /// Who is at the other end.
    pub peer: Hello,
}

impl Link {
    pub async fn greet(stream: Stream, own: &Hello) -> Result<Self, LinkError> {
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_HELLO).new_framed(stream);
        let mut link = Self { frames, peer: Hello::default() };
        link.frames.send(&own.encode()[..]).await?;
        link.peer = Hello::decode(&link.frame().await?)?;
        link.frames.codec_mut().set_max_frame_length(MAX_FRAME);
        Ok(link)
    }

    pub async fn send(&mut self, request: &Request, patience: Duration) -> Result<(), LinkError> {
        within(patience, async { Ok(self.frames.send(&request.encode()[..]).await?) }).await
    }

    /// Nothing is lost if it is cancelled.
    pub async fn receive(&mut self) -> Result<Response, LinkError> {
        match Response::decode(&self.frame().await?)? {
            Response::Refused(refusal) => Err(refusal.into()),
            response => Ok(response),
        }
    }

    pub async fn call(
        &mut self,
        request: &Request,
        patience: Duration,
    ) -> Result<Response, LinkError> {
        self.send(request, patience).await?;
        within(patience, self.receive()).await
    }

    async fn frame(&mut self) -> io::Result<BytesMut> {
        self.frames.next().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    }
}

pub(super) async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, LinkError>>,
) -> Result<T, LinkError> {
    timeout(patience, work).await.unwrap_or(Err(LinkError::Silent))
}
