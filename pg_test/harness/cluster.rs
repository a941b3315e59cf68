//! The server that `scripts/server` started, and more from the same copy of PostgreSQL.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::Db;

/// A folder with the cluster's `data`, its `log` and its socket.
pub struct Cluster {
    folder: PathBuf,
    programs: PathBuf,
}

fn root() -> PathBuf {
    env::var_os("ENN_SERVER").expect("run these tests through `make test`").into()
}

/// A new folder that the servers can write to. It is deleted with the first server.
pub fn server_folder() -> PathBuf {
    let folder = tempfile::tempdir_in(root()).unwrap().keep();
    let owner = root().metadata().unwrap();
    chown(&folder, Some(owner.uid()), Some(owner.gid())).unwrap();
    folder
}

/// A copy of a folder of the checkout, which the servers may be unable to reach.
pub fn copy_for_server(folder: &Path) -> PathBuf {
    let copy = server_folder();
    succeed(Command::new("cp").arg("-rT").arg(folder).arg(&copy));
    succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(&copy));
    copy
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{out}{err}");
    out.into_owned()
}

impl Cluster {
    /// The one that tests share. A test that stops or reconfigures a server starts its own.
    pub fn shared() -> Self {
        Self { folder: root(), programs: root().join("bin") }
    }

    pub fn start(settings: &str) -> Self {
        let cluster = Self::init(settings);
        cluster.control("start");
        cluster
    }

    /// Jobs connect through this cluster's socket, and never to pg_cron's default host.
    pub fn start_with_cron(settings: &str) -> Self {
        let cluster = Self::init("shared_preload_libraries = 'pg_cron'");
        cluster.configure(&format!("cron.host = '{}'\n{settings}", cluster.folder.display()));
        cluster.control("start");
        cluster
    }

    /// Not started yet.
    pub fn init(settings: &str) -> Self {
        Self::init_from(root(), settings)
    }

    /// Of an older PostgreSQL where `scripts/test-versions` provides one. Not started yet.
    pub fn init_older() -> Self {
        Self::init_from(env::var_os("ENN_OLDER_SERVER").map_or_else(root, PathBuf::from), "")
    }

    fn init_from(installation: PathBuf, settings: &str) -> Self {
        let cluster = Self { folder: server_folder(), programs: installation.join("bin") };
        let options = "-D data -U postgres -A trust -E UTF8 --locale=C --no-sync --data-checksums --wal-segsize=1";
        succeed(cluster.command("initdb").args(options.split(' ')));
        cluster.configure(&format!("fsync = off\nenn.device = cpu\n{settings}"));
        cluster
    }

    pub fn start_standby(&self) -> Self {
        let standby = Self { folder: server_folder(), programs: self.programs.clone() };
        let mut backup = self.command("pg_basebackup");
        succeed(backup.args(["-R", "-c", "fast", "--no-sync", "-D"]).arg(standby.data()));
        standby.configure("");
        standby.control("start");
        standby
    }

    pub fn configure(&self, settings: &str) {
        let file = self.data().join("postgresql.conf");
        let (old, socket) = (fs::read_to_string(&file).unwrap(), self.folder.display());
        let private = format!("listen_addresses = ''\nunix_socket_directories = '{socket}'");
        fs::write(file, format!("{old}\n{private}\n{settings}\n")).unwrap();
    }

    /// `start`, `stop`, `restart` or `promote`.
    pub fn control(&self, action: &str) {
        succeed(self.command("pg_ctl").args(["-w", "-D", "data", "-l", "log", action]));
    }

    /// A PostgreSQL program, run as the server's user and pointed at this cluster.
    pub fn command(&self, program: &str) -> Command {
        let owner = root().metadata().unwrap();
        let mut command = Command::new(program);
        command.uid(owner.uid()).gid(owner.gid()).current_dir(&self.folder);
        command.env("PATH", format!("{}:{}", self.programs.display(), env::var("PATH").unwrap()));
        command.env("PGHOST", &self.folder).env("HOME", &self.folder).env_remove("RUST_BACKTRACE");
        command
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn programs(&self) -> &Path {
        &self.programs
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap()).into_owned()
    }

    pub fn connect(&self, database: &str) -> Db {
        Db::connect(&self.folder, database, "postgres").unwrap()
    }

    /// A new database without the extension. `options` are those of `CREATE DATABASE`.
    pub fn empty_database(&self, options: &str) -> Db {
        let name = format!("test_{:016x}", rand::random::<u64>());
        self.connect("postgres")
            .run(&format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
        self.connect(&name)
    }

    /// A new database with the extension.
    pub fn database(&self) -> Db {
        let mut db = self.empty_database("");
        db.run("CREATE EXTENSION pg_enn");
        db
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.folder != root() {
            // It may be stopped already, and `scripts/server` clears whatever is left.
            let stop = ["-w", "-D", "data", "-m", "immediate", "stop"];
            self.command("pg_ctl").args(stop).output().ok();
            fs::remove_dir_all(&self.folder).ok();
        }
    }
}
