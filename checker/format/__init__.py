"""The certificate's format, and its reader."""
