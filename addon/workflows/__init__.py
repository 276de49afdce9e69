"""Operations that need both scene data and files, shared by the commands and the panels."""
