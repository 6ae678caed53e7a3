//! A long body, as pieces that blocking code makes and takes. Each is sent after its length.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::io::StreamReader;
use treering_format::standby::Parcel;

/// It ends after an error.
pub(crate) type Pieces<E> = Box<dyn Iterator<Item = Result<Vec<u8>, E>> + Send>;

/// Draws `pieces` on a thread of the current runtime, as fast as the other side takes them.
/// An error breaks the connection.
pub(crate) fn send_pieces<E>(pieces: Pieces<E>) -> Body
where
    E: std::error::Error + Send + Sync + 'static,
{
    let (sender, mut made) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let framed = |piece: Vec<u8>| [&(piece.len() as u32).to_be_bytes(), &piece[..]].concat();
        pieces
            .map(|piece| piece.map(framed).map(Bytes::from))
            .all(|piece| sender.blocking_send(piece).is_ok())
    });
    Body::from_stream(stream::poll_fn(move |context| made.poll_recv(context)))
}

/// A wait for more bytes, which `block_on` runs to its end.
type Wait<'a> = futures_util::future::BoxFuture<'a, Option<io::Result<Vec<u8>>>>;

/// Gives up on a body that is silent for longer than `patience`.
pub(crate) fn read_pieces(
    body: Body,
    patience: Duration,
    block_on: impl Fn(Wait<'_>) -> Option<io::Result<Vec<u8>>> + Send + 'static,
) -> Pieces<io::Error> {
    let chunks = stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let chunk = tokio::time::timeout(patience, chunks.try_next()).await?;
        io::Result::Ok(chunk.map_err(io::Error::other)?.map(|chunk| (chunk, chunks)))
    });
    let codec = LengthDelimitedCodec::builder().max_frame_length(Parcel::MAX_LEN).new_codec();
    let mut pieces = FramedRead::new(StreamReader::new(chunks.boxed()), codec).map_ok(Vec::from);
    Box::new(std::iter::from_fn(move || block_on(Box::pin(pieces.next()))))
}
