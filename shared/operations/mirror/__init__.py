"""The parts of CopySharePoint, which keeps a blob folder in step with a SharePoint folder."""
