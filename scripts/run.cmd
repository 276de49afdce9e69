@echo off
rem Run a command in the project's virtual environment. scripts\environment.py has the logic and the options.
rem   scripts\run morphwright demo
rem   scripts\run pytest -n auto
setlocal
set "launcher=python"
where /q py && set "launcher=py -3"
%launcher% "%~dp0environment.py" %*
exit /b %errorlevel%
