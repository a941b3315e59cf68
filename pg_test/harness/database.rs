//! A connection whose methods fail the test, showing the SQL, when the server surprises them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use postgres::error::DbError;
use postgres::types::FromSqlOwned;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use super::Cluster;

pub struct Db {
    pub client: Client,
    pub name: String,
    host: PathBuf,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Db {
    /// A superuser's connection to a new database with the extension, on the shared server.
    pub fn new() -> Self {
        Cluster::shared().database()
    }

    pub fn connect(host: &Path, name: &str, user: &str) -> Result<Self, postgres::Error> {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&notices);
        let client = Config::new()
            .host_path(host)
            .dbname(name)
            .user(user)
            .notice_callback(move |notice| {
                let said = [notice.message()].into_iter().chain(notice.hint());
                sink.lock().unwrap().push(Vec::from_iter(said).join(" "));
            })
            .connect(NoTls)?;
        Ok(Self { client, name: name.to_owned(), host: host.to_owned(), notices })
    }

    /// Another connection to the same database.
    pub fn session(&self) -> Self {
        self.session_as("postgres")
    }

    pub fn session_as(&self, user: &str) -> Self {
        Self::connect(&self.host, &self.name, user).unwrap()
    }

    /// Creates a role that can log in, and returns its name, which is unique in the cluster.
    pub fn role(&mut self, name: &str, options: &str) -> String {
        let role = format!("{name}_{}", self.name);
        self.run(&format!("CREATE ROLE {role} LOGIN {options}"));
        role
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// Each row as `psql -At` prints it.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        expect(self.try_rows(sql), sql)
    }

    pub fn try_rows(&mut self, sql: &str) -> Result<Vec<String>, postgres::Error> {
        let messages = self.client.simple_query(sql)?;
        let line = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or("")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        Ok(messages.into_iter().filter_map(line).collect())
    }

    /// The whole result as `psql -At` prints it.
    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        self.rows(sql).join("\n")
    }

    /// The first column of the only row.
    #[track_caller]
    pub fn value<T: FromSqlOwned>(&mut self, sql: &str) -> T {
        expect(self.client.query_one(sql, &[]), sql).get(0)
    }

    /// Asserts that a query gives one true value.
    #[track_caller]
    pub fn holds(&mut self, sql: &str) {
        assert_eq!(self.text(sql), "t", "{sql}");
    }

    /// Asserts that `sql` fails with this SQLSTATE, and with `words` in its message or hint.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, code: &str, words: &str) -> DbError {
        let Err(error) = self.client.simple_query(sql) else { panic!("succeeded: {sql}") };
        let Some(error) = error.as_db_error().cloned() else { panic!("{error:?}\nin: {sql}") };
        let said = format!("{} {}", error.message(), error.hint().unwrap_or(""));
        assert!(error.code().code() == code && said.contains(words), "{error:?}\nin: {sql}");
        error
    }

    /// The notices since the last call, one on each line.
    pub fn notices(&self) -> String {
        std::mem::take(&mut *self.notices.lock().unwrap()).join("\n")
    }

    /// A figure of this backend from `/proc`, such as `RssAnon`.
    pub fn memory_kb(&mut self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn pid(&mut self) -> i32 {
        self.value("SELECT pg_catalog.pg_backend_pid()")
    }
}

#[track_caller]
fn expect<T>(result: Result<T, postgres::Error>, sql: &str) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:?}\nin: {sql}"),
    }
}
