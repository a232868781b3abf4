# Runs `nforensics extract` on every client's own agent log, and keeps the result for `nforensics gather`.
# Needs Nomad 1.6 or later, the raw_exec driver, and nforensics on each client.

variable "logs" {
  description = "The agent's log files or folders, separated by spaces. If empty, the journal is read."
  type        = string
  default     = ""
}

variable "journal" {
  description = "The arguments of journalctl that choose the agent's log."
  type        = string
  default     = "--unit=nomad --since=-7d"
}

variable "binary" {
  description = "Where nforensics is on the clients."
  type        = string
  default     = "/usr/local/bin/nforensics"
}

variable "options" {
  description = "Options of nforensics extract, such as --timezone."
  type        = string
  default     = "--threads=1"
}

variable "keep_seconds" {
  description = "How long a client keeps its facts file if nobody stops the job."
  type        = number
  default     = 3600
}

job "nforensics-extract" {
  type        = "sysbatch"
  datacenters = ["*"]
  node_pool   = "all"

  # The lowest, so that it never displaces other work.
  priority = 1

  group "extract" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    task "extract" {
      # An isolating driver would hide the host's logs.
      driver = "raw_exec"

      env {
        BINARY       = var.binary
        JOURNAL      = var.journal
        KEEP_SECONDS = var.keep_seconds
        LOGS         = var.logs
        NODE_ID      = "${node.unique.id}"
        NODE_NAME    = "${node.unique.name}"
        OPTIONS      = var.options
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          # Names of nodes need not be unique.
          host=$(printf '%s-%.8s' "$NODE_NAME" "$NODE_ID")
          draft=$NOMAD_ALLOC_DIR/data/draft
          # Exit code 3 leaves a file that names what could not be read.
          extract() { nice "$BINARY" extract --host="$host" -o "$draft" $OPTIONS "$@" || [ $? = 3 ]; }

          if [ -n "$LOGS" ]; then
            extract $LOGS || exit 1
          else
            { journalctl --no-pager --output=short-iso-precise $JOURNAL && touch "$draft.whole"; } | extract - || exit 1
            [ -e "$draft.whole" ] || exit 1
          fi
          mv "$draft" "$NOMAD_ALLOC_DIR/data/host.facts" || exit 1

          # A client may delete a finished allocation at any time.
          exec sleep "$KEEP_SECONDS"
        SCRIPT
        ]
      }

      resources {
        cpu    = 100
        memory = 256
      }

      logs {
        max_files     = 1
        max_file_size = 1
      }
    }
  }
}
