#pragma once

#include <memory>

#include "client/graph.h"
#include "client/run.h"

namespace kiln::client {

class Connection;

// Runs of one graph over one stream, none waiting for the results of the one before. Results are
// buffered until they are read, in any order. Runs are never retried: once the stream breaks, every
// unfinished and later run fails, and a new pipeline is needed. Thread-safe. The stream closes when
// the pipeline and all of its ResultStreams are gone.
class Pipeline {
 public:
  // Returns once the request is sent, which waits while the daemon's queue for the stream is full.
  ResultStream Submit(const RunSpec& spec) const;

 private:
  friend class Client;
  class Stream;
  class Run;

  Pipeline(std::shared_ptr<Connection> connection, const Graph& graph);

  std::shared_ptr<Stream> stream_;
};

}  // namespace kiln::client
