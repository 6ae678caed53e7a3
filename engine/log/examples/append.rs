//! Appends an entry, and prints every entry so far. Run it twice.

fn main() -> treering_log::Result<()> {
    let log = treering_log::Log::open("rings")?;
    let index = log.append(b"one more ring")?;
    println!("entry {index} is durable, by {}", log.describe_io());

    let mut reader = log.read_from(1)?;
    while let Some(entry) = reader.next_entry()? {
        println!("{}: {}", entry.id.index, entry.data.escape_ascii());
    }
    log.close()
}
