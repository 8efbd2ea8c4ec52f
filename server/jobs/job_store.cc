#include "server/jobs/job_store.h"

#include <fcntl.h>
#include <google/protobuf/text_format.h>
#include <sqlite3.h>

#include <cerrno>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <variant>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace kiln {
namespace {

using google::protobuf::TextFormat;
using Argument = std::variant<int64_t, absl::string_view>;

// Entry N takes a database from version N to the next. Entries are only ever appended.
constexpr const char* kMigrations[] = {
    R"(CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record TEXT NOT NULL);
       CREATE TABLE parts (job TEXT NOT NULL, input INTEGER NOT NULL, first_row INTEGER NOT NULL,
                           record TEXT NOT NULL, PRIMARY KEY (job, input, first_row));)",
};

absl::Status Failure(sqlite3* database) {
  const char* const path = sqlite3_db_filename(database, "main");
  const std::string message =
      absl::StrCat(path != nullptr ? path : "the database", ": ", sqlite3_errmsg(database));
  const int code = sqlite3_errcode(database);
  const int number = code == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(database);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return absl::DataLossError(message);
  const bool from_system = code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  return from_system && number != 0 ? DiskError(number, message) : absl::UnavailableError(message);
}

absl::Status Execute(sqlite3* database, const std::string& script) {
  const int code = sqlite3_exec(database, script.c_str(), nullptr, nullptr, nullptr);
  return code == SQLITE_OK ? absl::OkStatus() : Failure(database);
}

// Runs one statement, and gives the first column of its rows.
absl::StatusOr<std::vector<std::string>> Query(sqlite3* database, const char* sql,
                                               std::initializer_list<Argument> arguments = {}) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database, sql, -1, &statement, nullptr) != SQLITE_OK) {
    return Failure(database);
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int index = 1; const Argument& argument : arguments) {
    if (const auto* text = std::get_if<absl::string_view>(&argument)) {
      sqlite3_bind_text64(statement, index++, text->data(), text->size(), nullptr, SQLITE_UTF8);
    } else {
      sqlite3_bind_int64(statement, index++, std::get<int64_t>(argument));
    }
  }
  std::vector<std::string> rows;
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    const auto* text = static_cast<const char*>(sqlite3_column_blob(statement, 0));
    rows.emplace_back(text, text + sqlite3_column_bytes(statement, 0));
  }
  if (code != SQLITE_DONE) return Failure(database);
  return rows;
}

template <typename Record>
absl::StatusOr<std::vector<Record>> Decode(const absl::StatusOr<std::vector<std::string>>& rows,
                                           const std::string& path) {
  KILN_RETURN_IF_ERROR(rows.status());
  std::vector<Record> records;
  for (const std::string& row : *rows) {
    if (!TextFormat::ParseFromString(row, &records.emplace_back())) {
      return absl::DataLossError(absl::StrCat(path, " has a damaged record"));
    }
  }
  return records;
}

std::string Encode(const google::protobuf::Message& record) {
  TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  printer.PrintToString(record, &text);
  return text;
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const std::filesystem::path& folder,
                                                         Disk& disk) {
  KILN_RETURN_IF_ERROR(disk.MakeFolder(folder));
  absl::StatusOr<OpenFile> lock = LockPath(folder / "lock", O_RDWR | O_CREAT);
  if (absl::IsAborted(lock.status())) {
    return absl::FailedPreconditionError(
        absl::StrCat("another process is using the state folder ", folder.string()));
  }
  KILN_RETURN_IF_ERROR(lock.status());
  std::unique_ptr<JobStore> store(new JobStore(folder / "jobs.sqlite", *std::move(lock), disk));
  if (sqlite3_open(store->path_.c_str(), &store->database_) != SQLITE_OK) {
    return Annotate(Failure(store->database_), folder.string());
  }
  sqlite3_busy_timeout(store->database_, 5000);  // Someone may be looking at it.
  KILN_RETURN_IF_ERROR(store->Migrate());
  return store;
}

JobStore::~JobStore() { sqlite3_close(database_); }

absl::Status JobStore::Migrate() {
  KILN_ASSIGN_OR_RETURN(const auto rows, Query(database_, "PRAGMA user_version"));
  size_t version = 0;
  if (!absl::SimpleAtoi(rows[0], &version) || version > std::size(kMigrations)) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s has version %s, from a newer graphkiln; this one reads up to %d", path_,
                        rows[0], std::size(kMigrations)));
  }
  KILN_RETURN_IF_ERROR(Execute(database_, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
  for (; version < std::size(kMigrations); ++version) {
    const std::string script =
        absl::StrCat(kMigrations[version], "PRAGMA user_version = ", version + 1);
    KILN_RETURN_IF_ERROR(Transact([&] { return Execute(database_, script); }));
  }
  return absl::OkStatus();
}

absl::Status JobStore::Transact(absl::FunctionRef<absl::Status()> statements) {
  return disk_.Change([&] {
    absl::MutexLock lock(&mu_);
    absl::Status status = Execute(database_, "BEGIN IMMEDIATE");
    if (status.ok()) status = statements();
    if (status.ok()) status = Execute(database_, "COMMIT");
    if (!status.ok()) Execute(database_, "ROLLBACK").IgnoreError();  // SQLite may have done so.
    return status;
  });
}

absl::StatusOr<std::vector<stored::JobRecord>> JobStore::Jobs() {
  absl::MutexLock lock(&mu_);
  return Decode<stored::JobRecord>(Query(database_, "SELECT record FROM jobs ORDER BY number"),
                                   path_);
}

absl::Status JobStore::Save(const stored::JobRecord& job) {
  return Transact([&] {
    return Query(database_,
                 "INSERT INTO jobs (id, record) VALUES (?1, ?2) "
                 "ON CONFLICT (id) DO UPDATE SET record = ?2",
                 {job.status().id(), Encode(job)})
        .status();
  });
}

absl::StatusOr<std::vector<stored::Part>> JobStore::Parts(const std::string& job, int64_t input,
                                                          int64_t row, int64_t limit) {
  absl::MutexLock lock(&mu_);
  return Decode<stored::Part>(
      Query(database_,
            "SELECT record FROM parts WHERE job = ? AND (input, first_row) >= (?, ?) "
            "ORDER BY input, first_row LIMIT ?",
            {job, input, row, limit}),
      path_);
}

absl::Status JobStore::ReplaceParts(const std::string& job, absl::Span<const stored::Part> removed,
                                    absl::Span<const stored::Part> added) {
  return Transact([&] {
    for (const stored::Part& part : removed) {
      KILN_RETURN_IF_ERROR(Query(database_,
                                 "DELETE FROM parts WHERE job = ? AND input = ? AND first_row = ?",
                                 {job, part.input(), part.begin().rows()})
                               .status());
    }
    for (const stored::Part& part : added) {
      KILN_RETURN_IF_ERROR(Query(database_, "INSERT INTO parts VALUES (?, ?, ?, ?)",
                                 {job, part.input(), part.begin().rows(), Encode(part)})
                               .status());
    }
    return absl::OkStatus();
  });
}

}  // namespace kiln
