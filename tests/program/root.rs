//! Power cuts and full disks, on ext4 on a loop device.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::client::*;
use crate::crashes::{BUSY, Load};
use crate::harness::{Home, IO_PATHS, eventually};

struct LoopDisk {
    image: PathBuf,
    mount: PathBuf,
    _dir: TempDir,
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl LoopDisk {
    fn new(megabytes: u64) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let disk =
            Self { image: dir.path().join("image"), mount: dir.path().join("mount"), _dir: dir };
        File::create(&disk.image).unwrap().set_len(megabytes << 20).unwrap();
        fs::create_dir(&disk.mount).unwrap();
        run(Command::new("mkfs.ext4").args(["-q", "-b", "4096", "-m", "0"]).arg(&disk.image));
        disk.mount();
        disk
    }

    fn mount(&self) {
        run(Command::new("mount").args(["-o", "loop"]).args([&self.image, &self.mount]));
    }

    /// Stops the file system at once, writing neither its dirty pages nor its journal.
    #[expect(unsafe_code)]
    fn cut_power(&self) {
        const EXT4_IOC_SHUTDOWN: Opcode = opcode::read::<u32>(b'X', 125);
        const NOLOGFLUSH: u32 = 2;
        // SAFETY: this ioctl reads one `u32`, its flags.
        unsafe {
            ioctl(
                File::open(&self.mount).unwrap(),
                Setter::<EXT4_IOC_SHUTDOWN, u32>::new(NOLOGFLUSH),
            )
        }
        .unwrap();
    }

    fn reboot(&self) {
        // The kernel closes a dead process's ring, and so its files, a moment after the process.
        eventually("it is unmounted", || {
            Command::new("umount").arg(&self.mount).output().unwrap().status.success()
        });
        self.mount();
    }

    /// Takes every free block.
    fn fill(&self) {
        let mut filler =
            File::options().create(true).append(true).open(self.mount.join("filler")).unwrap();
        for chunk in [1 << 20, 4096, 4096] {
            while filler.write_all(&vec![1; chunk]).is_ok() {}
            filler.sync_all().unwrap();
        }
    }
}

impl Drop for LoopDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.mount).output();
    }
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_under_load_loses_no_acknowledged_write() {
    for io in IO_PATHS {
        let (disk, load) = (LoopDisk::new(256), Load::default());
        let home = Home::with_data_in(Some(&disk.mount), &format!("{BUSY}\nlog.io={io}"));
        for cut in 0..10 {
            let server = home.serve();
            load.check(&server);
            load.run(&server, 1 + 700 * cut, || {
                disk.cut_power();
                server.signal(Signal::KILL);
            });
            drop(server);
            disk.reboot();
        }
        load.check(&home.serve());
        assert_eq!(home.run(&["verify", home.data.to_str().unwrap()]).code, Some(0));
    }
}

#[test]
#[ignore = "needs root"]
fn the_power_cut_really_drops_what_was_not_synced() {
    let disk = LoopDisk::new(64);
    fs::write(disk.mount.join("unsynced"), "lost").unwrap();
    disk.cut_power();
    disk.reboot();
    assert_eq!(fs::read(disk.mount.join("unsynced")).unwrap_or_default(), b"");
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_fails_stops_the_server_before_it_acknowledges_anything() {
    for io in IO_PATHS {
        let disk = LoopDisk::new(128);
        let home = Home::with_data_in(Some(&disk.mount), &format!("log.io={io}"));
        let mut server = home.serve();
        let mut client = Client::new(&server);
        disk.cut_power();

        client.send([create("/doomed", "", 0)]).unwrap();
        assert!(client.is_disconnected());
        assert_eq!(server.wait().code(), Some(2));
        assert!(server.messages().contains(".seg: Input/output error"), "{}", server.messages());
    }
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_writes_are_refused_and_all_else_goes_on() {
    for io in IO_PATHS {
        let disk = LoopDisk::new(128);
        let home = Home::with_data_in(Some(&disk.mount), &format!("snapCount=100\nlog.io={io}"));
        let mut server = home.serve();
        let (mut client, mut data) = (Client::new(&server), vec![0; 100_000]);
        client.must(create("/lock", "", EPHEMERAL));
        disk.fill();

        let refused = (0..5000).find(|n| {
            fastrand::fill(&mut data);
            client.call(create(&format!("/{n}"), &data, 0)).error == NOT_READ_ONLY
        });
        let (refused, data) = (refused.expect("the disk is finite"), home.data.to_str().unwrap());
        assert!(
            server.messages().contains("is full; writes are refused until there is room"),
            "{}",
            server.messages()
        );

        for _restart in 0..3 {
            assert_eq!(server.ask("isro"), "ro");
            assert_eq!(client.call(get(&format!("/{refused}"))).error, NO_NODE);
            (0..refused).for_each(|n| client.must(get(&format!("/{n}"))));
            Client::new(&server).must(Request::new(-11));
            drop(server);
            disk.fill();
            assert_eq!(
                [home.run(&["verify", data]).code, home.run(&["dump", data]).code],
                [Some(0); 2]
            );
            server = home.serve();
            client = Client::resume(&server, client.session).unwrap();
            eventually("it knows that the disk is full", || server.ask("isro") == "ro");
        }

        fs::remove_file(disk.mount.join("filler")).unwrap();
        let freed = Instant::now();
        eventually("writing resumes", || client.call(set("/lock", "")).error == 0);
        println!("log.io={io}: writing resumed after {:?}", freed.elapsed());
        assert!(freed.elapsed() < Duration::from_secs(2), "that is a promise, and not a speed");
    }
}
